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
- apiGroups: [source.toolkit.fluxcd.io]
  resources: [helmcharts]
  verbs: [get]
- apiGroups: [""]
  resources: [namespaces]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [secrets]
  verbs: [watch, create, patch, delete]
- apiGroups: [""]
  resources: [configmaps]
  verbs: [get, watch, patch, delete]
- apiGroups: [batch]
  resources: [jobs]
  verbs: [get, list, watch, delete]
- apiGroups: [""]
  resources: [pods]
  verbs: [get, list, delete]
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
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [{{ $name }}]
  verbs: [get, update]
- apiGroups: [""]
  resources: [podtemplates]
  resourceNames: [{{ $name }}-uninstaller]
  verbs: [get]
- apiGroups: [batch]
  resources: [jobs]
  verbs: [create]
{{- if .Values.uninstaller.enabled }}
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
