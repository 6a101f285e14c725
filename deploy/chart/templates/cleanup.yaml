{{- if .Values.cleanup.enabled -}}
{{- $name := printf "%s-cleanup" (include "evictcast.name" .) -}}
{{- $object := dict "root" . "component" "cleanup" "suffix" "-cleanup" -}}
{{- $clusterWide := dict "root" . "component" "cleanup" "suffix" "-cleanup" "isClusterWide" true -}}
apiVersion: v1
kind: ServiceAccount
{{ include "evictcast.metadata" $object }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "evictcast.metadata" $clusterWide }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, delete]
  {{- with .Values.cleanup.excludeNamespaces }}
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: {{ toJson . }}
    verbs: [get]
  {{- end }}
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
kind: CronJob
{{ include "evictcast.metadata" $object }}
spec:
  schedule: {{ quote .Values.cleanup.schedule }}
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 600
  successfulJobsHistoryLimit: 3
  failedJobsHistoryLimit: 3
  jobTemplate:
    spec:
      ttlSecondsAfterFinished: 86400
      # The next run carries on from wherever this one fails or is stopped.
      activeDeadlineSeconds: 3000
      backoffLimit: 0
      template:
        metadata:
          labels:
            {{- include "evictcast.podLabels" (list . "cleanup" dict) | nindent 12 }}
        spec:
          {{- include "evictcast.jobPod" (list . $name) | nindent 10 }}
          containers:
            - name: cleanup
              {{- include "evictcast.image" . | nindent 14 }}
              args:
                - cleanup
                - --delete
                - --older-than={{ .Values.cleanup.olderThan }}
                - --keep={{ int .Values.cleanup.keep }}
                {{- with .Values.cleanup.excludeNamespaces }}
                - --exclude-namespace={{ join "," . }}
                {{- end }}
                {{- with .Values.cleanup.ownerKinds }}
                - --owner-kind={{ join "," . }}
                {{- end }}
                {{- if .Values.cleanup.list }}
                - --list
                {{- end }}
              {{- include "evictcast.jobContainer" . | nindent 14 }}
{{- end }}
