{{/* A Job that Helm runs, with rights of its own. Takes `root`, `component`, `hook`, `rules` and `args`. */}}
{{- define "evictcast.hookJob" -}}
{{- $name := printf "%s-%s" (include "evictcast.name" .root) .component -}}
{{- $hook := dict "helm.sh/hook" .hook "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded,hook-failed" -}}
{{- $object := dict "root" .root "component" .component "suffix" (printf "-%s" .component) "annotations" $hook -}}
{{- $clusterWide := merge (dict "isClusterWide" true) $object -}}
apiVersion: v1
kind: ServiceAccount
{{ include "evictcast.metadata" $object }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "evictcast.metadata" $clusterWide }}
rules:
  {{- toYaml .rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
{{ include "evictcast.metadata" $clusterWide }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ quote $name }}
subjects:
  - kind: ServiceAccount
    name: {{ quote $name }}
    namespace: {{ .root.Release.Namespace | quote }}
---
apiVersion: batch/v1
kind: Job
{{ include "evictcast.metadata" (dict "root" .root "component" .component "suffix" (printf "-%s" .component) "annotations" (merge (dict "helm.sh/hook-weight" "1") $hook)) }}
spec:
  backoffLimit: 2
  activeDeadlineSeconds: 280
  template:
    metadata:
      labels:
        {{- include "evictcast.podLabels" (list .root .component dict) | nindent 8 }}
    spec:
      {{- include "evictcast.jobPod" (list .root $name) | nindent 6 }}
      # Every node that it could use may have the taint that it is there to remove.
      {{- include "evictcast.controllerTolerations" .root | nindent 6 }}
      containers:
        - name: {{ .component }}
          {{- include "evictcast.image" .root | nindent 10 }}
          args: {{ toJson .args }}
          {{- include "evictcast.jobContainer" .root | nindent 10 }}
{{- end }}
