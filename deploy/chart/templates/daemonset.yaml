{{- if and (ne .Values.web.tls "none") (not .Values.web.secret) }}
{{- fail "web.tls only says what web.secret turns on: name that Secret too" }}
{{- end }}
{{- $surge := toString (default 0 ((.Values.updateStrategy).rollingUpdate).maxSurge) }}
{{- if and (include "evictcast.publishes" .) (not (has $surge (list "0" "0%"))) }}
{{- fail "with maxSurge a stopping agent would overwrite its successor's conditions; use maxUnavailable" }}
{{- end -}}
apiVersion: apps/v1
kind: DaemonSet
{{ include "evictcast.metadata" (dict "root" . "component" "agent") }}
spec:
  selector:
    matchLabels:
      {{- include "evictcast.labels" (list . "agent") | nindent 6 }}
  updateStrategy:
    {{- $strategy := default (dict "type" "RollingUpdate" "rollingUpdate" (dict "maxUnavailable" "10%")) .Values.updateStrategy }}
    {{- ternary (pick $strategy "type") $strategy (eq (toString $strategy.type) "OnDelete") | toYaml | nindent 4 }}
  template:
    metadata:
      labels:
        {{- include "evictcast.podLabels" (list . "agent" .Values.podLabels) | nindent 8 }}
      annotations:
        {{- /* The kubectl plugin reads this, to know which port to forward. */}}
        {{- $own := dict "evictcast/private-port" (include "evictcast.privatePort" .) }}
        {{- merge $own .Values.podAnnotations | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ include "evictcast.name" . | quote }}
      automountServiceAccountToken: {{ not (empty (or (include "evictcast.publishes" .) .Values.kubelet.enabled)) }}
      enableServiceLinks: false
      {{- with .Values.image.pullSecrets }}
      {{- include "evictcast.pullSecrets" . | nindent 6 }}
      {{- end }}
      {{- with include "evictcast.priorityClass" . }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- with ternary .Values.tolerations (list (dict "operator" "Exists")) (hasKey .Values "tolerations") }}
      tolerations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.nodeSelector }}
      nodeSelector:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      affinity:
        {{- include "evictcast.affinity" . | nindent 8 }}
      # From Linux 6.14 pid_max is that of the reader's PID namespace, whichever /proc it reads.
      hostPID: true
      securityContext:
        {{- if .Values.runAsRoot }}
        runAsUser: 0
        {{- else }}
        # A read-only mount of / leaves sockets and submounts open to root. This user owns nothing.
        runAsNonRoot: true
        runAsUser: 10147
        {{- end }}
        runAsGroup: 10147
        seccompProfile:
          type: RuntimeDefault
        {{- with default (ternary "" "spc_t" (empty (include "evictcast.isOpenShift" .))) .Values.seLinuxType }}
        seLinuxOptions:
          type: {{ quote . }}
        {{- end }}
      {{- if .Values.recorder.enabled }}
      initContainers:
        # The kubelet makes a hostPath for root alone. This sees no other part of the host.
        - name: own-recording
          {{- include "evictcast.image" . | nindent 10 }}
          command: [/evictcast-pod, own]
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          {{- include "evictcast.confined" (list "CHOWN") | nindent 10 }}
          volumeMounts:
            - {name: recording, mountPath: /var/lib/evictcast}
      {{- end }}
      containers:
        - name: agent
          {{- include "evictcast.image" . | nindent 10 }}
          command: [/evictcast-pod, read]
          args:
            - agent
            - --host-root=/host
            - --web.listen-address=:{{ int .Values.web.port }}
            - --web.private-port={{ include "evictcast.privatePort" . }}
            {{- if .Values.web.secret }}
            - --web.config.file=/etc/evictcast/web.yaml
            {{- end }}
            {{- if .Values.kubelet.enabled }}
            # The brackets are for IPv6, and do no harm to IPv4.
            - --kubelet-url=https://[$(NODE_IP)]:{{ int .Values.kubelet.port }}
            - --watch-pods
            {{- if eq .Values.kubelet.tls "cluster" }}
            - --kubelet-ca-file=/var/run/secrets/kubernetes.io/serviceaccount/ca.crt
            {{- else if eq .Values.kubelet.tls "self" }}
            - {{ include "evictcast.literal" (printf "--kubelet-ca-file=/host%s" .Values.kubelet.certificate) }}
            - --kubelet-server-name=$(NODE_NAME)
            {{- else if eq .Values.kubelet.tls "insecure" }}
            - --kubelet-insecure-tls
            {{- end }}
            {{- end }}
            {{- if .Values.recorder.enabled }}
            - --record=/var/lib/evictcast
            - --record-size={{ .Values.recorder.size }}
            {{- end }}
            {{- if (include "evictcast.publishes" .) }}
            - --publish
            {{- end }}
            {{- if or .Values.kubelet.enabled (include "evictcast.publishes" .) }}
            - --node-name=$(NODE_NAME)
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ include "evictcast.literal" . }}
            {{- end }}
          env:
            - name: NODE_IP
              valueFrom: {fieldRef: {apiVersion: v1, fieldPath: status.hostIP}}
            - name: NODE_NAME
              valueFrom: {fieldRef: {apiVersion: v1, fieldPath: spec.nodeName}}
          ports:
            - {name: metrics, containerPort: {{ int .Values.web.port }}}
          readinessProbe:
            {{- include "evictcast.probe" (list . "/readyz") | nindent 12 }}
          # A starved node is slow, and a restart would lose the forecast when it matters most.
          livenessProbe:
            {{- include "evictcast.probe" (list . "/healthz") | nindent 12 }}
            periodSeconds: 30
            failureThreshold: 10
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          {{- include "evictcast.confined" (list "DAC_READ_SEARCH" "IPC_LOCK") | nindent 10 }}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            # Without propagation this would hold every volume that was mounted when it started.
            - {name: host, mountPath: /host, readOnly: true, mountPropagation: {{ default "HostToContainer" .Values.mountPropagation }}}
            {{- if .Values.web.secret }}
            - {name: web, mountPath: /etc/evictcast, readOnly: true}
            {{- end }}
            {{- if .Values.recorder.enabled }}
            - {name: recording, mountPath: /var/lib/evictcast}
            {{- end }}
      volumes:
        - name: host
          hostPath: {path: /, type: Directory}
        {{- with .Values.web.secret }}
        - name: web
          secret: {secretName: {{ quote . }}}
        {{- end }}
        {{- if .Values.recorder.enabled }}
        - name: recording
          hostPath: {path: {{ quote .Values.recorder.path }}, type: DirectoryOrCreate}
        {{- end }}
