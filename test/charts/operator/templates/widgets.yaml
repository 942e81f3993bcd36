{{- /* A first install cannot create Widgets beside their CRD, or before their webhook answers. */}}
{{- if or .Release.IsUpgrade (not (or .Values.templateCRD .Values.webhook)) }}
{{- range $name, $spec := .Values.widgets }}
---
apiVersion: {{ $.Values.group }}/v1
kind: Widget
metadata:
  name: {{ $name }}
spec: {{ toJson $spec }}
{{- end }}
{{- end }}
