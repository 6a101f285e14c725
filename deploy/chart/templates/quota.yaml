{{- if include "evictcast.hasPriorityQuota" . -}}
apiVersion: v1
kind: ResourceQuota
{{ include "evictcast.metadata" (dict "root" . "component" "agent") }}
spec:
  # It is there to admit the class, and not to limit it.
  hard:
    pods: 1M
  scopeSelector:
    matchExpressions:
      - scopeName: PriorityClass
        operator: In
        values: [{{ include "evictcast.priorityClass" . | quote }}]
{{- end }}
