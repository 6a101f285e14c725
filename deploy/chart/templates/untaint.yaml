{{/*
A controller that stops removes its taints, but it may lose its rights first. So this hook follows
an uninstall, and an upgrade that turns the controller off.
*/}}
{{- $isDropped := eq (include "evictcast.dropsController" .) "true" -}}
{{- if or (.Values.controller).enabled $isDropped -}}
{{- $rule := dict "apiGroups" (list "") "resources" (list "nodes") "verbs" (list "get" "list" "patch") -}}
{{- $job := dict "root" . "component" "untaint" "hook" (ternary "post-upgrade" "post-delete" $isDropped) "rules" (list $rule) -}}
{{ include "evictcast.hookJob" (set $job "args" (list "controller" "--remove-taints")) }}
{{- end }}
