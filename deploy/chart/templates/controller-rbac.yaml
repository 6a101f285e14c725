{{- if (.Values.controller).enabled -}}
{{- $name := printf "%s-controller" (include "evictcast.name" .) -}}
{{- $object := dict "root" . "component" "controller" "suffix" "-controller" -}}
{{- $clusterWide := merge (dict "isClusterWide" true) $object -}}
apiVersion: v1
kind: ServiceAccount
{{ include "evictcast.metadata" $object }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "evictcast.metadata" $clusterWide }}
rules:
  # It removes expired taints even when it does not act. The admission policy confines the patch.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch, patch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list]
  # To know which nodes can reach a pod's volumes.
  - apiGroups: [""]
    resources: [persistentvolumeclaims, persistentvolumes]
    verbs: [get]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  {{- if .Values.controller.act }}
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "evictcast.metadata" $object }}
rules:
  # To ask the agents, which are in this namespace.
  - apiGroups: [""]
    resources: [pods/portforward]
    verbs: [get, create]
  # RBAC cannot confine a create to one name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [evictcast-controller]
    verbs: [get, update]
{{- range $kind, $metadata := dict "ClusterRole" $clusterWide "Role" $object }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
{{ include "evictcast.metadata" $metadata }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ quote $name }}
subjects:
  - kind: ServiceAccount
    name: {{ quote $name }}
    namespace: {{ $.Release.Namespace | quote }}
{{- end }}
{{- if ne (toString .Values.controller.admissionPolicy) "false" }}
{{- if semverCompare "<1.30-0" .Capabilities.KubeVersion.Version }}
{{- fail "before Kubernetes 1.30 nothing can confine the controller to its own taint; controller.admissionPolicy=false accepts that" }}
{{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "evictcast.metadata" $clusterWide }}
spec:
  failurePolicy: Fail
  # The defaults are spelled out, since a server-side apply would otherwise see a change.
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes], scope: "*"}
  matchConditions:
    - name: controller
      expression: request.userInfo.username == "system:serviceaccount:{{ .Release.Namespace }}:{{ $name }}"
  variables:
    - name: new
      expression: dyn(object)
    - name: old
      expression: dyn(oldObject)
    - name: taintsNow
      expression: variables.new.?spec.?taints.orValue([])
    - name: taintsBefore
      expression: variables.old.?spec.?taints.orValue([])
  validations:
    - message: the evictcast controller may change no taint but evictcast/pressure
      expression: >-
        variables.taintsNow.filter(t, t.key != "evictcast/pressure") ==
        variables.taintsBefore.filter(t, t.key != "evictcast/pressure")
    # NoExecute would delete every pod on the node.
    - message: the evictcast controller may add its taint only with the effect NoSchedule
      expression: variables.taintsNow.all(t, t.effect == "NoSchedule" || t in variables.taintsBefore)
    - message: the evictcast controller may change nothing of a Node but its taint
      expression: >-
        ["metadata", "spec"].all(part,
        [variables.new[?part].orValue({}), variables.old[?part].orValue({})].all(fields, fields.all(key,
        key in ["taints", "managedFields"] || variables.new[?part][?key] == variables.old[?part][?key])))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "evictcast.metadata" $clusterWide }}
spec:
  policyName: {{ quote $name }}
  validationActions: [Deny]
{{- end }}
{{- end }}
