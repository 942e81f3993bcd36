{{- if .Values.templateCRD }}
{{ .Files.Get "files/crd.yaml" | replace "GROUP" .Values.group }}
{{- end }}
