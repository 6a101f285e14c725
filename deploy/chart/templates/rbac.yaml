{{- $object := dict "root" . "component" "agent" -}}
{{- $clusterWide := dict "root" . "component" "agent" "isClusterWide" true -}}
apiVersion: v1
kind: ServiceAccount
{{ include "evictcast.metadata" $object }}
{{- if or .Values.kubelet.enabled (include "evictcast.publishes" .) (include "evictcast.isOpenShift" .) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "evictcast.metadata" $clusterWide }}
rules:
  {{- if .Values.kubelet.enabled }}
  - apiGroups: [""]
    resources: [nodes/configz, nodes/metrics, nodes/pods, nodes/stats{{ if .Values.kubelet.allowProxy }}, nodes/proxy{{ end }}]
    verbs: [get]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list]
  {{- end }}
  {{- if include "evictcast.isOpenShift" . }}
  - apiGroups: [security.openshift.io]
    resources: [securitycontextconstraints]
    resourceNames: [privileged]
    verbs: [use]
  {{- end }}
  {{- if (include "evictcast.publishes" .) }}
  - apiGroups: [""]
    resources: [nodes/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
{{ include "evictcast.metadata" $clusterWide }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ include "evictcast.name" . | quote }}
subjects:
  - kind: ServiceAccount
    name: {{ include "evictcast.name" . | quote }}
    namespace: {{ .Release.Namespace | quote }}
{{- end }}
