{{/* By the time of this hook the agents have lost their rights, so none can put a condition back. */}}
{{- $publishes := eq (include "evictcast.publishes" .) "true" -}}
{{- if or $publishes (include "evictcast.dropsController" .) -}}
{{- $list := dict "apiGroups" (list "") "resources" (list "nodes") "verbs" (list "list") -}}
{{- $patch := dict "apiGroups" (list "") "resources" (list "nodes/status") "verbs" (list "patch") -}}
{{- $job := dict "root" . "component" "unpublish" "hook" (ternary "post-delete" "post-upgrade" $publishes) "rules" (list $list $patch) -}}
{{ include "evictcast.hookJob" (set $job "args" (list "agent" "--unpublish")) }}
{{- end }}
