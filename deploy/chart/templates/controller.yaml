{{- if and (.Values.controller).act (not .Values.controller.enabled) }}
{{- fail "controller.act needs controller.enabled; set both, or neither" }}
{{- end }}
{{- if (.Values.controller).enabled -}}
{{- if not .Values.kubelet.enabled }}
{{- fail "the controller gets the pods' use from the agents, so it needs kubelet.enabled" }}
{{- end }}
{{- $options := .Values.controller -}}
{{- $name := printf "%s-controller" (include "evictcast.name" .) -}}
{{- $object := dict "root" . "component" "controller" "suffix" "-controller" -}}
apiVersion: apps/v1
kind: Deployment
{{ include "evictcast.metadata" $object }}
spec:
  replicas: {{ default 1 $options.replicas }}
  selector:
    matchLabels:
      {{- include "evictcast.labels" (list . "controller") | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "evictcast.podLabels" (list . "controller" dict) | nindent 8 }}
      annotations:
        evictcast/do-not-move: "true"
    spec:
      {{- include "evictcast.clientPod" (list . $name) | nindent 6 }}
      enableServiceLinks: false
      {{- with include "evictcast.priorityClass" . }}
      # It must outlast a shortage on its own node.
      priorityClassName: {{ quote (replace "system-node-critical" "system-cluster-critical" .) }}
      {{- end }}
      {{- include "evictcast.controllerTolerations" . | nindent 6 }}
      containers:
        - name: controller
          {{- include "evictcast.image" . | nindent 10 }}
          args:
            - controller
            - --web.listen-address=:10148
            {{- if $options.act }}
            - --act
            {{- end }}
            {{- range $options.extraArgs }}
            - {{ include "evictcast.literal" . }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: 10148}
          readinessProbe:
            httpGet: {port: metrics, path: /healthz}
            timeoutSeconds: 5
          resources:
            {{- toYaml (default dict $options.resources) | nindent 12 }}
          {{- include "evictcast.confined" list | nindent 10 }}
          terminationMessagePolicy: FallbackToLogsOnError
{{- if include "evictcast.hasPodMonitor" . }}
{{- $labels := include "evictcast.selectedLabels" (list . .Values.podMonitor.labels "PodMonitor" "podMonitorSelector") | fromJson }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
{{ include "evictcast.metadata" (merge (dict "labels" $labels) $object) }}
spec:
  selector:
    matchLabels:
      {{- include "evictcast.labels" (list . "controller") | nindent 6 }}
  podMetricsEndpoints:
    # The controller's own `namespace` and `pod` name the pods that it has moved.
    - honorLabels: true
      port: metrics
      interval: 15s
      relabelings:
        - {action: replace, targetLabel: job, replacement: evictcast-controller}
        - {action: labeldrop, regex: namespace|pod|container|endpoint}
        {{- with .Values.podMonitor.endpoint.relabelings }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
{{- end }}
{{- end }}
