{{- if and (include "evictcast.publishes" .) (ne (toString (.Values.publish).admissionPolicy) "false") -}}
{{- if semverCompare "<1.30-0" .Capabilities.KubeVersion.Version }}
{{- fail "before Kubernetes 1.30 nothing can confine an agent to its own Node; publish.admissionPolicy=false accepts that" }}
{{- end -}}
{{- $name := include "evictcast.name" . -}}
{{- $object := dict "root" . "component" "agent" "isClusterWide" true -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "evictcast.metadata" $object }}
spec:
  failurePolicy: Fail
  # The defaults are spelled out, since a server-side apply would otherwise see a change.
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes/status], scope: "*"}
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [events], scope: "*"}
  matchConditions:
    - name: agent
      expression: request.userInfo.username == "system:serviceaccount:{{ .Release.Namespace }}:{{ $name }}"
  variables:
    # A pod's token names the node that the pod is on.
    - name: node
      expression: request.userInfo.extra[?"authentication.kubernetes.io/node-name"][?0].orValue("")
    - name: isEvent
      expression: request.resource.resource == "events"
    - name: ours
      expression: '["EvictionImminent", "EvictionMisconfigured"]'
    - name: new
      expression: dyn(object)
    - name: old
      expression: dyn(oldObject)
    - name: othersNow
      expression: variables.new.status.?conditions.orValue([]).filter(c, !(c.type in variables.ours))
    - name: othersBefore
      expression: variables.old.status.?conditions.orValue([]).filter(c, !(c.type in variables.ours))
  validations:
    - message: an evictcast agent may write only for the node that its pod is on
      expression: >-
        variables.node != "" && variables.node ==
        (variables.isEvent ? variables.new.?source.?host.orValue("") : variables.new.metadata.name)
    - message: an evictcast agent may write Events only as evictcast, about a pod or its own Node
      expression: >-
        !variables.isEvent || variables.new.?source.?component.orValue("") == "evictcast" &&
        (variables.new.involvedObject.kind == "Pod" ||
        variables.new.involvedObject.kind == "Node" && variables.new.involvedObject.name == variables.node)
    - message: an evictcast agent may change only its own two conditions
      expression: >-
        variables.isEvent || size(variables.othersNow) == size(variables.othersBefore) &&
        variables.othersNow.all(c, c in variables.othersBefore) && variables.othersBefore.all(c, c in variables.othersNow)
    # A write to a Node's status leaves its spec alone, but not its labels.
    - message: an evictcast agent may change nothing of a Node but its conditions
      expression: >-
        variables.isEvent || ["metadata", "status"].all(part,
        [variables.new[part], variables.old[part]].all(fields, fields.all(key,
        key in ["conditions", "managedFields"] || variables.new[part][?key] == variables.old[part][?key])))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "evictcast.metadata" $object }}
spec:
  policyName: {{ quote $name }}
  validationActions: [Deny]
{{- end }}
