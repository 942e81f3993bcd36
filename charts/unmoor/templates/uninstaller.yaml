{{- if .Values.uninstaller.enabled }}
{{- $name := printf "%s-uninstaller" (include "unmoor.name" .) }}
{{- $uninstaller := list . "uninstaller" }}
{{- $labels := include "unmoor.labels" $uninstaller | nindent 4 }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- $labels }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ printf "%s-uninstaller" (include "unmoor.clusterName" .) | quote }}
  labels: {{- $labels }}
{{ include "unmoor.binds" (list . "ClusterRole" "cluster-admin" $name) }}
---
# The controller makes each uninstall Job from this, and gives it its arguments.
apiVersion: v1
kind: PodTemplate
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- $labels }}
template:
  metadata: {{- include "unmoor.podMetadata" $uninstaller | nindent 4 }}
  spec:
    serviceAccountName: {{ $name }}
    restartPolicy: Never
    {{- include "unmoor.pod" . | nindent 4 }}
    containers:
    - name: uninstall
      {{- include "unmoor.container" . | nindent 6 }}
      resources: {{- toYaml .Values.uninstaller.resources | nindent 8 }}
{{- end }}
