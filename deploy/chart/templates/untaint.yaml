{{/*
A controller that stops removes its taints, but it may lose its rights first. So this hook follows
an uninstall, and an upgrade that turns the controller off.
*/}}
{{- $isEnabled := (.Values.controller).enabled -}}
{{- $controller := printf "%s-controller" (include "evictcast.name" .) -}}
{{- if or $isEnabled (and .Release.IsUpgrade (lookup "v1" "ServiceAccount" .Release.Namespace $controller)) -}}
{{- $job := dict "root" . "component" "untaint" "hook" (ternary "post-delete" "post-upgrade" (not (not $isEnabled))) -}}
{{- $_ := set $job "rules" (list (dict "apiGroups" (list "") "resources" (list "nodes") "verbs" (list "get" "list" "patch"))) -}}
{{- $_ := set $job "args" (list "controller" "--remove-taints") -}}
{{ include "evictcast.hookJob" $job }}
{{- end }}
