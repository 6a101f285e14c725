{{- if .Values.networkPolicy.enabled -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "evictcast.metadata" (dict "root" . "component" "agent") }}
spec:
  podSelector:
    matchLabels:
      {{- include "evictcast.labels" (list . "agent") | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{protocol: TCP, port: {{ int .Values.web.port }}}]
      from:
        {{- toYaml .Values.networkPolicy.from | nindent 8 }}
  {{- $ports := ternary (list .Values.kubelet.port) list .Values.kubelet.enabled }}
  {{- if or .Values.kubelet.enabled (include "evictcast.publishes" .) }}
  {{- $ports = concat $ports (default (list 443 6443) .Values.networkPolicy.apiServerPorts) }}
  {{- end }}
  {{- with $ports }}
  # A policy can name neither a pod's own node nor the API server.
  egress:
    {{- range . }}
    - ports: [{protocol: TCP, port: {{ int . }}}]
    {{- end }}
  {{- end }}
{{- end }}
