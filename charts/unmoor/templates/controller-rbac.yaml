{{- $name := include "unmoor.name" . }}
{{- $clusterName := include "unmoor.clusterName" . }}
{{- $labels := include "unmoor.labels" (list . "controller") | nindent 4 }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- $labels }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $clusterName | quote }}
  labels: {{- $labels }}
rules:
{{ include "unmoor.holdRules" . }}
# The cache.
- apiGroups: [helm.toolkit.fluxcd.io]
  resources: [helmreleases]
  verbs: [watch]
- apiGroups: [kustomize.toolkit.fluxcd.io]
  resources: [kustomizations]
  verbs: [watch]
- apiGroups: [argoproj.io]
  resources: [applications]
  verbs: [watch]
- apiGroups: [helm.cattle.io]
  resources: [helmcharts]
  verbs: [watch]
# Whether a chart was renamed, which makes Flux uninstall.
- apiGroups: [source.toolkit.fluxcd.io]
  resources: [helmcharts]
  verbs: [get]
# The unmoor.dev labels.
- apiGroups: [""]
  resources: [namespaces]
  verbs: [list, watch]
# Records, of which the cache has only the labels. Create and delete set an unreadable one aside.
- apiGroups: [""]
  resources: [secrets]
  verbs: [watch, create, patch, delete]
- apiGroups: [""]
  resources: [configmaps]
  verbs: [get, watch, patch, delete]
# Hooks, k3s's stale Jobs, and uninstall Jobs.
- apiGroups: [batch]
  resources: [jobs]
  verbs: [get, list, watch, delete]
# Hooks, and why a Job failed.
- apiGroups: [""]
  resources: [pods]
  verbs: [get, list, delete]
# Acting as the tenant. Holds and Events are always written as unmoor.
- apiGroups: [""]
  resources: [serviceaccounts]
  verbs: [get, impersonate]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $clusterName | quote }}
  labels: {{- $labels }}
{{ include "unmoor.binds" (list . "ClusterRole" $clusterName $name) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- $labels }}
rules:
# Leader election.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [{{ $name }}]
  verbs: [get, update]
# Uninstall Jobs.
- apiGroups: [""]
  resources: [podtemplates]
  resourceNames: [{{ $name }}-uninstaller]
  verbs: [get]
- apiGroups: [batch]
  resources: [jobs]
  verbs: [create]
{{- if .Values.uninstaller.enabled }}
# k3s removes a chart's binding before unmoor's turn comes, so the controller notes it when it first sees it, in a
# ConfigMap unmoor-grant-UID. That is deleted with the HelmChart.
- apiGroups: [""]
  resources: [configmaps]
  verbs: [create]
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- $labels }}
{{ include "unmoor.binds" (list . "Role" $name $name) }}
