{{- $name := printf "%s-uninstaller" (include "unmoor.name" .) }}
{{- $uninstaller := list . "uninstaller" }}
{{- $labels := include "unmoor.labels" $uninstaller | nindent 4 }}
{{- $role := printf "%s-impersonator" (include "unmoor.clusterName" .) }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- $labels }}
---
# With these a Job follows its owner, and then acts as that owner's account or through its kubeconfig.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $role | quote }}
  labels: {{- $labels }}
rules:
- apiGroups: [helm.toolkit.fluxcd.io]
  resources: [helmreleases]
  verbs: [get, list, watch]
- apiGroups: [helm.cattle.io]
  resources: [helmcharts, helmchartconfigs]
  verbs: [get, list]
- apiGroups: [""]
  resources: [serviceaccounts]
  verbs: [get, impersonate]
- apiGroups: [""]
  resources: [secrets]
  verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $role | quote }}
  labels: {{- $labels }}
{{ include "unmoor.binds" (list . "ClusterRole" $role $name) }}
{{- if .Values.uninstaller.enabled }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ printf "%s-uninstaller" (include "unmoor.clusterName" .) | quote }}
  labels: {{- $labels }}
{{ include "unmoor.binds" (list . "ClusterRole" "cluster-admin" $name) }}
{{- end }}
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
