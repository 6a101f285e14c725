{{- if .Values.prometheusRule.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "evictcast.metadata" (dict "root" . "component" "rules" "labels" .Values.prometheusRule.labels) }}
spec:
  {{- .Files.Get "files/rules.yaml" | fromYaml | toYaml | nindent 2 }}
{{- end }}
