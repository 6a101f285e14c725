# What `nodes`, `why`, `workloads`, `doctor --agents`, `--node`, `simulate --from-node` and a plan of `relieve` need. They only read.
# docs/cluster.md says what each right is for. Bind the role to those who may have it:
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
  # Only for `why` and `doctor --agents`.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  # Whoever may get nodes/proxy can also run commands in any container.
  - apiGroups: [""]
    resources: [nodes/proxy]
    verbs: [get]
  # Only to find Prometheus and query it. The second reaches every Service, so you may prefer a Role in Prometheus's namespace.
  - apiGroups: [""]
    resources: [services]
    verbs: [get, list]
  - apiGroups: [""]
    resources: [services/proxy]
    verbs: [get]
  # Only for `why` and `workloads`, to go by a workload as it is now.
  - apiGroups: [batch]
    resources: [cronjobs]
    verbs: [get, list]
  # Only for `workloads`.
  - apiGroups: [apps]
    resources: [deployments, statefulsets]
    verbs: [list]
  - apiGroups: [""]
    resources: [limitranges]
    verbs: [list]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [list]
  - apiGroups: [autoscaling.k8s.io]
    resources: [verticalpodautoscalers]
    verbs: [list]
  - apiGroups: [metrics.k8s.io]
    resources: [pods]
    verbs: [list]
  # Only for `why` and the plan of `relieve`.
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list]
  - apiGroups: [""]
    resources: [persistentvolumeclaims, persistentvolumes]
    verbs: [get]
  # Only for `workloads`, and for `doctor --agents`, to say why a node has no agent or is not scraped.
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [list]
  - apiGroups: [monitoring.coreos.com]
    resources: [podmonitors]
    verbs: [list]
  # Only to ask the agents. These reach every pod's ports, so you may prefer a Role in the agents' namespace.
  - apiGroups: [""]
    resources: [pods/portforward]
    verbs: [get, create]
  - apiGroups: [""]
    resources: [pods/proxy]
    verbs: [get]
