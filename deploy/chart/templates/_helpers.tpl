{{/* Short enough for "-cleanup" within a CronJob's 52 characters. */}}
{{- define "evictcast.name" -}}
{{- $name := ternary .Release.Name (printf "%s-evictcast" .Release.Name) (contains "evictcast" .Release.Name) -}}
{{- if gt (len $name) 44 -}}
{{- $name = printf "%s-%s" (trunc 35 $name | trimSuffix ".") (sha256sum $name | trunc 8) -}}
{{- end -}}
{{- $name -}}
{{- end }}

{{/* Takes the root context and a component. Selectors use these, so they can never change. */}}
{{- define "evictcast.labels" -}}
app.kubernetes.io/name: evictcast
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* Takes `root` and `component`, and optionally `suffix`, `labels` and `isClusterWide`. */}}
{{- define "evictcast.metadata" -}}
metadata:
  name: {{ printf "%s%s" (include "evictcast.name" .root) (default "" .suffix) | quote }}
  {{- if not .isClusterWide }}
  namespace: {{ .root.Release.Namespace | quote }}
  {{- end }}
  labels:
    {{- $standard := include "evictcast.labels" (list .root .component) | fromYaml }}
    {{- mergeOverwrite $standard (default dict .labels) | toYaml | nindent 4 }}
{{- end }}

{{- define "evictcast.image" -}}
image: {{ printf "%s:%s" .Values.image.repository (default .Chart.AppVersion .Values.image.tag) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}

{{- define "evictcast.pullSecrets" -}}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}

{{/* Takes the capabilities to keep. */}}
{{- define "evictcast.confined" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
    {{- with . }}
    add: [{{ join ", " . }}]
    {{- end }}
{{- end }}

{{/* An argument in which the kubelet expands no $(NAME). */}}
{{- define "evictcast.literal" -}}
{{ replace "$" "$$" . | toJson }}
{{- end }}

{{/* Takes the root context and a path. A kubelet's probe has no client certificate to show. */}}
{{- define "evictcast.probe" -}}
{{- $tls := (first .).Values.web.tls -}}
{{- if eq $tls "mutual" -}}
tcpSocket: {port: metrics}
{{- else -}}
httpGet: {port: metrics, path: {{ last . }}, scheme: {{ ternary "HTTPS" "HTTP" (eq $tls "server") }}}
{{- end }}
timeoutSeconds: 5
{{- end }}
