{{- if include "evictcast.hasPodMonitor" . -}}
{{- $labels := include "evictcast.selectedLabels" (list . .Values.podMonitor.labels "PodMonitor" "podMonitorSelector") | fromJson -}}
{{- $endpoint := deepCopy .Values.podMonitor.endpoint -}}
{{- $defaults := dict "port" "metrics" "interval" "15s" "scheme" (ternary "http" "https" (eq .Values.web.tls "none")) -}}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
{{ include "evictcast.metadata" (dict "root" . "component" "agent" "labels" $labels) }}
spec:
  selector:
    matchLabels:
      {{- include "evictcast.labels" (list . "agent") | nindent 6 }}
  podMetricsEndpoints:
    # The agent's own `namespace` and `pod` name the victims, and must not be replaced.
    - honorLabels: true
      {{- omit (merge $endpoint $defaults) "honorLabels" "relabelings" | toYaml | nindent 6 }}
      relabelings:
        - {action: replace, targetLabel: job, replacement: evictcast}
        # kube-state-metrics has the same label, so the two can be joined.
        - {action: replace, targetLabel: node, sourceLabels: [__meta_kubernetes_pod_node_name]}
        # A new pod must give the same series, or its alerts would be new ones and page again.
        - {action: replace, targetLabel: instance, sourceLabels: [__meta_kubernetes_pod_node_name]}
        - {action: labeldrop, regex: namespace|pod|container|endpoint}
        {{- with $endpoint.relabelings }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
{{- end }}
