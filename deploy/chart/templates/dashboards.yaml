{{- if include "evictcast.hasDashboards" . }}
{{- range $path, $_ := .Files.Glob "files/dashboards/*.json" }}
{{- $suffix := printf "-dashboard-%s" (base $path | trimSuffix ".json") }}
---
apiVersion: v1
kind: ConfigMap
{{ include "evictcast.metadata" (dict "root" $ "component" "dashboard" "suffix" $suffix "labels" $.Values.dashboards.labels "annotations" $.Values.dashboards.annotations) }}
data:
  evictcast-{{ base $path }}: {{ $.Files.Get $path | toJson }}
{{- end }}
{{- end }}
