{{- if .Values.webhook }}
apiVersion: v1
kind: Service
metadata:
  name: widget-operator
spec:
  selector: {app: widget-operator}
  ports: [{port: 443}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ .Values.group }}
webhooks:
- name: validate.{{ .Values.group }}
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: Fail
  rules:
  - {apiGroups: [{{ .Values.group }}], apiVersions: ["*"], resources: [widgets], operations: [CREATE, UPDATE, DELETE]}
  clientConfig:
    service: {namespace: {{ .Release.Namespace }}, name: widget-operator}
    caBundle: {{ .Values.caBundle }}
{{- end }}
