{{/* The name leaves room for the longest suffix. A long one ends in a hash, so that two releases never share it. */}}
{{- define "unmoor.name" -}}
{{- $name := ternary .Release.Name (printf "%s-unmoor" .Release.Name) (contains "unmoor" .Release.Name) -}}
{{- if gt (len $name) 48 }}{{ printf "%s-%s" (trunc 40 $name | trimSuffix ".") (sha256sum $name | trunc 7) }}{{ else }}{{ $name }}{{ end -}}
{{- end }}

{{- define "unmoor.clusterName" -}}
{{ .Release.Namespace }}:{{ include "unmoor.name" . }}
{{- end }}

{{/* These take a list of the root context and a component. */}}
{{- define "unmoor.selector" -}}
app.kubernetes.io/name: unmoor
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "unmoor.labels" -}}
{{ include "unmoor.selector" . }}
app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
{{- end }}

{{- define "unmoor.podMetadata" -}}
{{- $values := (first .).Values -}}
labels:
  {{- merge (include "unmoor.labels" . | fromYaml) $values.podLabels | toYaml | nindent 2 }}
{{- with $values.podAnnotations }}
annotations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/* What every Pod has. It meets the restricted Pod Security Standard. */}}
{{- define "unmoor.pod" -}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  {{- with .Values.runAsUser }}
  runAsUser: {{ int64 . }}
  runAsGroup: {{ int64 . }}
  {{- end }}
  seccompProfile: {type: RuntimeDefault}
{{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- with get $.Values $key }}
{{ dict $key . | toYaml }}
{{- end }}
{{- end }}
{{- end }}

{{- define "unmoor.container" -}}
{{- with .Values.image -}}
image: {{ printf "%s%s" .repository (ternary (print ":" (.tag | default $.Chart.AppVersion)) (print "@" .digest) (empty .digest)) | quote }}
imagePullPolicy: {{ .pullPolicy }}
{{- end }}
# Go collects garbage sooner as it nears the container's limit.
env:
- name: GOMEMLIMIT
  valueFrom: {resourceFieldRef: {resource: limits.memory, divisor: "1"}}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* The range comes first: a huge number does not survive the conversion by which wholeness is checked. */}}
{{- define "unmoor.grace" -}}
{{- $grace := float64 .Values.terminationGracePeriodSeconds -}}
{{- if or (lt $grace 16.0) (gt $grace 110.0) -}}
{{- fail (printf "terminationGracePeriodSeconds is %v; it must be from 16 to 110, so that the drain has time and the sweep can wait it out" $grace) -}}
{{- else if ne $grace (floor $grace) -}}
{{- fail (printf "terminationGracePeriodSeconds is %v; it must be a whole number" $grace) -}}
{{- end -}}
{{ int $grace }}
{{- end }}

{{/* The rules with which both the controller and the sweep lift a hold. */}}
{{- define "unmoor.holdRules" -}}
# Holds, and requests for a reconcile.
- apiGroups: [helm.toolkit.fluxcd.io]
  resources: [helmreleases]
  verbs: [get, list, patch]
- apiGroups: [kustomize.toolkit.fluxcd.io]
  resources: [kustomizations]
  verbs: [get, list, patch]
- apiGroups: [argoproj.io]
  resources: [applications]
  verbs: [get, list, patch]
- apiGroups: [helm.cattle.io]
  resources: [helmcharts]
  verbs: [get, list, patch]
# The effective failurePolicy.
- apiGroups: [helm.cattle.io]
  resources: [helmchartconfigs]
  verbs: [get]
# Records of both drivers, and kubeconfigs.
- apiGroups: [""]
  resources: [secrets]
  verbs: [get, list]
- apiGroups: [""]
  resources: [configmaps]
  verbs: [list]
# k3s's binding.
- apiGroups: [rbac.authorization.k8s.io]
  resources: [clusterrolebindings]
  verbs: [get]
# Events, and counting repeats.
- apiGroups: [""]
  resources: [events]
  verbs: [create, get, patch]
{{- if .Values.rbac.listObjects }}
# Whether Helm may still be waiting, and whether a release's objects are gone.
# Never get: on every resource, that would include exec and a node's proxy.
- apiGroups: ["*"]
  resources: ["*"]
  verbs: [list]
{{- end }}
{{- end }}

{{/* Takes a list of the root context, Role or ClusterRole, the role's name and the ServiceAccount's. */}}
{{- define "unmoor.binds" -}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ index . 1 }}, name: {{ index . 2 | quote }}}
subjects:
- {kind: ServiceAccount, namespace: {{ (first .).Release.Namespace | quote }}, name: {{ index . 3 }}}
{{- end }}
