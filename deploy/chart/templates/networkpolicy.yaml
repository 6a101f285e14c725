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
  {{- if .Values.kubelet.enabled }}
  # A policy cannot name a pod's own node.
  egress:
    - ports: [{protocol: TCP, port: {{ int .Values.kubelet.port }}}]
  {{- end }}
{{- end }}
