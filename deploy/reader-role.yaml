# What `nodes`, `why`, `--node` and `simulate --from-node` need. They only read. docs/cluster.md says what
# each right is for. Bind the role to those who may have it:
#   kubectl create clusterrolebinding evictcast-reader --clusterrole=evictcast-reader --group=GROUP
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: evictcast-reader
  labels:
    app.kubernetes.io/name: evictcast
rules:
  - apiGroups: [""]
    resources: [nodes, pods]
    verbs: [get, list]
  # Only for `why`.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  # Whoever may get nodes/proxy can also run commands in any container.
  - apiGroups: [""]
    resources: [nodes/proxy]
    verbs: [get]
  # Only for the agents' forecasts.
  - apiGroups: [""]
    resources: [pods/proxy]
    verbs: [get]
