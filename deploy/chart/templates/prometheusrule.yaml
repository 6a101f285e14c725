{{- if include "evictcast.hasRules" . -}}
{{- $options := .Values.prometheusRule -}}
{{- $labels := include "evictcast.selectedLabels" (list . $options.labels "PrometheusRule" "ruleSelector") | fromJson -}}
{{- $disabled := default dict $options.disabled -}}
{{- $unknown := keys $disabled -}}
{{- $groups := list -}}
{{- $usual := (.Files.Get "files/rules.yaml" | fromYaml).groups -}}
{{- $extra := (.Files.Get "files/extra-rules.yaml" | fromYaml).groups -}}
{{- $relief := (.Files.Get "files/controller-rules.yaml" | fromYaml).groups -}}
{{- $wanted := concat $usual (ternary $extra list (not (not $options.extraAlerts))) (ternary $relief list (not (not (.Values.controller).enabled))) -}}
{{- range $group := concat $usual $extra $relief -}}
  {{- $isWanted := has $group $wanted -}}
  {{- $rules := list -}}
  {{- range $rule := $group.rules -}}
    {{- if $rule.alert -}}
      {{- $unknown = without $unknown $rule.alert -}}
      {{- $_ := set $rule "labels" (mergeOverwrite dict (default dict $options.additionalRuleLabels) $rule.labels) -}}
      {{- with $options.runbookUrl -}}
        {{- $_ := set $rule.annotations "runbook_url" (replace "docs/runbooks.md" . $rule.annotations.runbook_url) -}}
      {{- end -}}
    {{- end -}}
    {{- if not (get $disabled (default "" $rule.alert)) -}}
      {{- $rules = append $rules $rule -}}
    {{- end -}}
  {{- end -}}
  {{- if and $rules $isWanted -}}
    {{- $groups = append $groups (set $group "rules" $rules) -}}
  {{- end -}}
{{- end -}}

{{- with $unknown -}}
{{- fail (printf "prometheusRule.disabled has %s, which is no alert; docs/alerts.md lists them" (first .)) -}}
{{- end -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "evictcast.metadata" (dict "root" . "component" "rules" "labels" $labels) }}
spec:
  groups:
    {{- toYaml $groups | nindent 4 }}
{{- end }}
