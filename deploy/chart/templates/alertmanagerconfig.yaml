{{/* Takes matchers as Alertmanager's own file has them, such as a=~"b". */}}
{{- define "evictcast.matchers" -}}
{{- $matchers := list -}}
{{- range . -}}
{{- $type := regexFind "=~?" . -}}
{{- $parts := splitn $type 2 . -}}
{{- $matchers = append $matchers (dict "name" $parts._0 "matchType" $type "value" (trimAll "\"" $parts._1)) -}}
{{- end -}}
{{- toJson $matchers -}}
{{- end }}

{{- if (.Values.alertmanagerConfig).enabled -}}
{{- $options := .Values.alertmanagerConfig -}}
{{- $file := .Files.Get "files/alertmanager.yaml" | fromYaml -}}
apiVersion: monitoring.coreos.com/v1alpha1
kind: AlertmanagerConfig
{{ include "evictcast.metadata" (dict "root" . "component" "routes" "labels" $options.labels "namespace" $options.namespace) }}
spec:
  route:
    receiver: {{ $file.route.receiver }}
    matchers: [{name: job, matchType: "=", value: evictcast}]
    routes:
      {{- range $file.route.routes }}
      - matchers: {{ include "evictcast.matchers" .matchers }}
        receiver: {{ .receiver }}
        groupBy: {{ toJson .group_by }}
        groupWait: {{ .group_wait }}
        groupInterval: {{ .group_interval }}
        repeatInterval: {{ .repeat_interval }}
      {{- end }}
  receivers:
    {{- range $file.receivers }}
    - {{ mergeOverwrite dict (default dict (get $options .name)) . | toJson }}
    {{- end }}
  inhibitRules:
    {{- range $file.inhibit_rules }}
    - sourceMatch: {{ include "evictcast.matchers" .source_matchers }}
      targetMatch: {{ include "evictcast.matchers" .target_matchers }}
      equal: {{ toJson .equal }}
    {{- end }}
{{- end }}
