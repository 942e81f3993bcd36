{{- $name := include "unmoor.name" . }}
{{- $controller := list . "controller" }}
{{- $labels := include "unmoor.labels" $controller | fromYaml }}
{{- range $part := list "serviceMonitor" "rules" }}
{{- if and (get $.Values.metrics $part).enabled (not $.Values.metrics.enabled) }}
{{- fail (printf "metrics.%s.enabled needs metrics.enabled" $part) }}
{{- end }}
{{- end }}
{{- if .Values.metrics.enabled }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name | replace "." "-" }}-metrics
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- toYaml $labels | nindent 4 }}
spec:
  selector: {{- include "unmoor.selector" $controller | nindent 4 }}
  ports:
  - {name: metrics, port: 8080, targetPort: metrics}
{{- end }}
{{- if .Values.metrics.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (dict) $labels .Values.metrics.serviceMonitor.labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "unmoor.selector" $controller | nindent 6 }}
  endpoints:
  - {port: metrics, interval: {{ .Values.metrics.serviceMonitor.interval }}}
{{- end }}
{{- if .Values.metrics.rules.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (dict) $labels .Values.metrics.rules.labels | toYaml | nindent 4 }}
spec:
  groups:
  - name: unmoor
    rules:
    - alert: UnmoorReleaseWedged
      expr: max(unmoor_wedged_releases) > 0
      for: 15m
      labels: {severity: warning}
      annotations:
        summary: A Helm release is wedged, and unmoor has not repaired it.
        description: "unmoor scan -A names it, and its Events say why."
    - alert: UnmoorFenceHeld
      expr: max by (purpose) (unmoor_fence_oldest_age_seconds) > 900
      labels: {severity: warning}
      annotations:
        summary: A HelmRelease or HelmChart has been held for more than 15 minutes.
        description: "unmoor sweep --dry-run lists the holds."
    - alert: UnmoorLetGoWithoutUninstall
      expr: sum(increase(unmoor_let_go_total[1h])) > 0
      labels: {severity: warning}
      annotations:
        summary: An owner was deleted, and its release is not confirmed gone.
        description: "kubectl get events -A --field-selector reason=LetGoWithoutUninstall names it, with the command that finishes it."
{{- end }}
