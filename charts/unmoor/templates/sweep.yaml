{{- $controller := include "unmoor.name" . }}
{{- $name := printf "%s-sweep" $controller }}
{{- $clusterName := printf "%s-sweep" (include "unmoor.clusterName" .) }}
{{- $sweep := list . "sweep" }}
{{- $labels := include "unmoor.labels" $sweep | nindent 4 }}
{{- /* The hook's rights exist only while it runs. */}}
{{- $rights := dict "helm.sh/hook" "pre-delete" "helm.sh/hook-weight" "-1" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded,hook-failed" | toYaml | nindent 4 }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- $labels }}
  annotations: {{- $rights }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $clusterName | quote }}
  labels: {{- $labels }}
  annotations: {{- $rights }}
rules:
{{ include "unmoor.holdRules" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $clusterName | quote }}
  labels: {{- $labels }}
  annotations: {{- $rights }}
{{ include "unmoor.binds" (list . "ClusterRole" $clusterName $name) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- $labels }}
  annotations: {{- $rights }}
rules:
# Stopping the controller, and waiting for its Pods and its uninstall Jobs.
- apiGroups: [apps]
  resources: [deployments]
  resourceNames: [{{ $controller }}]
  verbs: [get]
- apiGroups: [apps]
  resources: [deployments/scale]
  resourceNames: [{{ $controller }}]
  verbs: [patch]
- apiGroups: [""]
  resources: [pods]
  verbs: [list]
- apiGroups: [batch]
  resources: [jobs]
  verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- $labels }}
  annotations: {{- $rights }}
{{ include "unmoor.binds" (list . "Role" $name $name) }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- $labels }}
  annotations:
    helm.sh/hook: pre-delete
    # Helm leaves the finished Job, whose log says what was let go. Its TTL removes it.
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  backoffLimit: 0
  activeDeadlineSeconds: 240
  ttlSecondsAfterFinished: 600
  template:
    metadata: {{- include "unmoor.podMetadata" $sweep | nindent 6 }}
    spec:
      serviceAccountName: {{ $name }}
      restartPolicy: Never
      {{- include "unmoor.pod" . | nindent 6 }}
      containers:
      - name: sweep
        {{- include "unmoor.container" . | nindent 8 }}
        args: [sweep, --yes, "--deployment={{ .Release.Namespace }}/{{ $controller }}"]
        resources: {{- toYaml .Values.resources | nindent 10 }}
