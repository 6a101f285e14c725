{{/* By the time of this hook the agents have lost their rights, so none can put a condition back. */}}
{{- if (.Values.publish).enabled -}}
{{- $name := printf "%s-unpublish" (include "evictcast.name" .) -}}
{{- $hook := dict "helm.sh/hook" "post-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded,hook-failed" -}}
{{- $object := dict "root" . "component" "unpublish" "suffix" "-unpublish" "annotations" $hook -}}
{{- $clusterWide := merge (dict "isClusterWide" true) $object -}}
apiVersion: v1
kind: ServiceAccount
{{ include "evictcast.metadata" $object }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "evictcast.metadata" $clusterWide }}
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list]
  - apiGroups: [""]
    resources: [nodes/status]
    verbs: [patch]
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
    namespace: {{ .Release.Namespace | quote }}
---
apiVersion: batch/v1
kind: Job
{{ include "evictcast.metadata" (dict "root" . "component" "unpublish" "suffix" "-unpublish" "annotations" (merge (dict "helm.sh/hook-weight" "1") $hook)) }}
spec:
  backoffLimit: 2
  activeDeadlineSeconds: 280
  template:
    metadata:
      labels:
        {{- include "evictcast.podLabels" (list . "unpublish" dict) | nindent 8 }}
    spec:
      {{- include "evictcast.jobPod" (list . $name) | nindent 6 }}
      containers:
        - name: unpublish
          {{- include "evictcast.image" . | nindent 10 }}
          args: [agent, --unpublish]
          {{- include "evictcast.jobContainer" . | nindent 10 }}
{{- end }}
