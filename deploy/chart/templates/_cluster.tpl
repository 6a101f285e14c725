{{/* What the chart finds out about the cluster. Each "is" or "has" gives "true" or nothing. */}}

{{/* Takes a value that is true, false, `auto` or missing, and what `auto` stands for. */}}
{{- define "evictcast.isOn" -}}
{{- if ternary (first .) (last .) (kindIs "bool" (first .)) }}true{{ end -}}
{{- end }}

{{- define "evictcast.isOpenShift" -}}
{{- include "evictcast.isOn" (list .Values.openshift (.Capabilities.APIVersions.Has "security.openshift.io/v1")) -}}
{{- end }}

{{/* Argo CD cuts the suffix off the version, so GKE's own API is looked for too. */}}
{{- define "evictcast.hasPriorityQuota" -}}
{{- $isGke := or (contains "-gke." .Capabilities.KubeVersion.Version) (.Capabilities.APIVersions.Has "networking.gke.io/v1") -}}
{{- $isLimited := and (ne .Release.Namespace "kube-system") (hasPrefix "system-" (include "evictcast.priorityClass" .)) -}}
{{- include "evictcast.isOn" (list .Values.priorityQuota (and $isGke $isLimited)) -}}
{{- end }}

{{- define "evictcast.hasPodMonitor" -}}
{{- include "evictcast.isOn" (list .Values.podMonitor.enabled (.Capabilities.APIVersions.Has "monitoring.coreos.com/v1/PodMonitor")) -}}
{{- end }}

{{- define "evictcast.hasRules" -}}
{{- include "evictcast.isOn" (list .Values.prometheusRule.enabled (.Capabilities.APIVersions.Has "monitoring.coreos.com/v1/PrometheusRule")) -}}
{{- end }}

{{- define "evictcast.hasDashboards" -}}
{{- include "evictcast.isOn" (list .Values.dashboards.enabled (.Capabilities.APIVersions.Has "monitoring.coreos.com/v1/PrometheusRule")) -}}
{{- end }}

{{/*
Takes the root context, the user's labels, the object's kind and the name of a Prometheus's selector.
Gives, as JSON, the user's labels or else those that the selector wants. Of several Prometheuses
none is chosen, since each that took the rules would page, and the object keeps the labels that it
has. `helm template` cannot look, and so finds none.
*/}}
{{- define "evictcast.selectedLabels" -}}
{{- $labels := default dict (index . 1) -}}
{{- $name := last . -}}
{{- if and (not $labels) ((first .).Capabilities.APIVersions.Has "monitoring.coreos.com/v1/Prometheus") -}}
  {{- $selectors := list -}}
  {{- range get (lookup "monitoring.coreos.com/v1" "Prometheus" "" "") "items" | default list -}}
    {{- $selector := get (default dict .spec) $name -}}
    {{- if kindIs "map" $selector -}}
      {{- $selectors = append $selectors $selector -}}
    {{- end -}}
  {{- end -}}
  {{- if eq (len $selectors) 1 -}}
    {{- $labels = mergeOverwrite dict (default dict (first $selectors).matchLabels) -}}
    {{- range (first $selectors).matchExpressions -}}
      {{- if eq .operator "In" -}}
        {{- $_ := set $labels .key (first .values) -}}
      {{- end -}}
    {{- end -}}
  {{- else if (first .).Capabilities.APIVersions.Has (printf "monitoring.coreos.com/v1/%s" (index . 2)) -}}
    {{- $present := lookup "monitoring.coreos.com/v1" (index . 2) (first .).Release.Namespace (include "evictcast.name" (first .)) -}}
    {{- $labels = default dict ($present.metadata).labels -}}
  {{- end -}}
{{- end -}}
{{- toJson $labels -}}
{{- end }}
