{{/* Short enough for "-cleanup" within a CronJob's 52 characters. */}}
{{- define "evictcast.name" -}}
{{- $chart := default "evictcast" .Values.nameOverride -}}
{{- $name := ternary .Release.Name (printf "%s-%s" .Release.Name $chart) (contains $chart .Release.Name) -}}
{{- $name = default $name .Values.fullnameOverride -}}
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

{{/* Takes the root context, a component and more labels. Those that selectors use win. */}}
{{- define "evictcast.podLabels" -}}
{{- $standard := include "evictcast.labels" (slice . 0 2) | fromYaml -}}
{{- mergeOverwrite dict (default dict (first .).Values.commonLabels) (default dict (last .)) $standard | toYaml -}}
{{- end }}

{{/* Takes `root` and `component`, and optionally `suffix`, `namespace`, `labels`, `annotations` and `isClusterWide`. */}}
{{- define "evictcast.metadata" -}}
metadata:
  name: {{ printf "%s%s" (include "evictcast.name" .root) (default "" .suffix) | quote }}
  {{- if not .isClusterWide }}
  namespace: {{ default .root.Release.Namespace .namespace | quote }}
  {{- end }}
  labels:
    {{- $standard := include "evictcast.labels" (list .root .component) | fromYaml }}
    {{- mergeOverwrite dict (default dict .root.Values.commonLabels) $standard (default dict .labels) | toYaml | nindent 4 }}
  {{- with .annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}

{{- define "evictcast.image" -}}
image: {{ printf "%s:%s" .Values.image.repository (default .Chart.AppVersion .Values.image.tag) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}

{{- define "evictcast.priorityClass" -}}
{{- ternary .Values.priorityClassName "system-node-critical" (hasKey .Values "priorityClassName") -}}
{{- end }}

{{/* A port of the pod's loopback, so only the agent's other port can be in the way. */}}
{{- define "evictcast.privatePort" -}}
{{- ternary 10145 10146 (eq (int .Values.web.port) 10146) -}}
{{- end }}

{{/* The user's affinity, with virtual nodes left out of each term. A pod there would stay Pending. */}}
{{- define "evictcast.affinity" -}}
{{- $notVirtual := list
  (dict "key" "eks.amazonaws.com/compute-type" "operator" "NotIn" "values" (list "fargate"))
  (dict "key" "type" "operator" "NotIn" "values" (list "virtual-kubelet" "kwok")) -}}
{{- $affinity := deepCopy .Values.affinity -}}
{{- $ofNodes := default dict $affinity.nodeAffinity -}}
{{- $terms := default (list dict) ($ofNodes.requiredDuringSchedulingIgnoredDuringExecution).nodeSelectorTerms -}}
{{- range $terms -}}
  {{- $_ := set . "matchExpressions" (concat (default list .matchExpressions) $notVirtual) -}}
{{- end -}}
{{- $_ := set $ofNodes "requiredDuringSchedulingIgnoredDuringExecution" (dict "nodeSelectorTerms" $terms) -}}
{{- set $affinity "nodeAffinity" $ofNodes | toYaml -}}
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

{{/* Takes the root context and a ServiceAccount. Such a pod talks only to the API server. */}}
{{- define "evictcast.clientPod" -}}
serviceAccountName: {{ last . | quote }}
{{- with (first .).Values.image.pullSecrets }}
{{ include "evictcast.pullSecrets" . }}
{{- end }}
nodeSelector:
  kubernetes.io/os: linux
securityContext:
  runAsNonRoot: true
  {{- if not (include "evictcast.isOpenShift" (first .)) }}
  runAsUser: 65534
  runAsGroup: 65534
  {{- end }}
  seccompProfile:
    type: RuntimeDefault
{{- end }}

{{- define "evictcast.jobPod" -}}
{{ include "evictcast.clientPod" . }}
restartPolicy: Never
{{- end }}

{{- define "evictcast.jobContainer" -}}
resources:
  requests:
    cpu: 10m
    memory: 32Mi
  limits:
    memory: 192Mi
{{ include "evictcast.confined" list }}
{{- end }}

{{/* The controller works from the agents' conditions, so it turns publishing on. */}}
{{- define "evictcast.publishes" -}}
{{- if or (.Values.publish).enabled (.Values.controller).enabled }}true{{ end -}}
{{- end }}


{{- define "evictcast.controllerTolerations" -}}
tolerations:
  - {key: evictcast/pressure, operator: Exists, effect: NoSchedule}
  {{- with (.Values.controller).tolerations }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}

{{/* Whether this upgrade turns the controller off. `helm template` cannot look, and so says no. */}}
{{- define "evictcast.dropsController" -}}
{{- $account := printf "%s-controller" (include "evictcast.name" .) -}}
{{- if and .Release.IsUpgrade (not (.Values.controller).enabled) (lookup "v1" "ServiceAccount" .Release.Namespace $account) }}true{{ end -}}
{{- end }}

