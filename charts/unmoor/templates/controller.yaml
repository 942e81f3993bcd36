{{- if and .Values.unrestricted .Values.defaultServiceAccount }}
{{- fail "unrestricted and defaultServiceAccount contradict each other; set the one that matches Flux" }}
{{- end }}
{{- $name := include "unmoor.name" . }}
{{- $grace := include "unmoor.grace" . | int }}
{{- $controller := list . "controller" }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "unmoor.labels" $controller | nindent 4 }}
spec:
  replicas: {{ int .Values.replicaCount }}
  selector:
    matchLabels: {{- include "unmoor.selector" $controller | nindent 6 }}
  template:
    metadata: {{- include "unmoor.podMetadata" $controller | nindent 6 }}
    spec:
      serviceAccountName: {{ $name }}
      terminationGracePeriodSeconds: {{ $grace }}
      {{- include "unmoor.pod" . | nindent 6 }}
      containers:
      - name: controller
        {{- include "unmoor.container" . | nindent 8 }}
        args:
        - controller
        - --namespace={{ .Release.Namespace }}
        - --own-release={{ .Release.Name }}
        - --leader-elect
        - --leader-elect-resource-name={{ $name }}
        - --leader-elect-lease-duration={{ int .Values.leaseSeconds }}s
        - --drain-timeout={{ sub $grace 15 }}s
        - --older-than={{ .Values.olderThan }}
        - --fence-timeout={{ .Values.fenceTimeout }}
        - --metrics-bind-address={{ ternary ":8080" "0" .Values.metrics.enabled }}
        - --health-probe-bind-address=:8081
        {{- with .Values.defaultServiceAccount }}
        - --default-service-account={{ . }}
        {{- end }}
        {{- if .Values.unrestricted }}
        - --unrestricted
        {{- end }}
        - --uninstaller={{ $name }}-uninstaller
        - --max-uninstall-jobs={{ int .Values.uninstaller.maxJobs }}
        {{- if not .Values.uninstaller.enabled }}
        - --uninstaller-impersonates-only
        {{- end }}
        ports:
        - {name: probes, containerPort: 8081}
        {{- if .Values.metrics.enabled }}
        - {name: metrics, containerPort: 8080}
        {{- end }}
        livenessProbe:
          httpGet: {path: /healthz, port: probes}
          initialDelaySeconds: 10
        readinessProbe:
          httpGet: {path: /readyz, port: probes}
        resources: {{- toYaml .Values.resources | nindent 10 }}
