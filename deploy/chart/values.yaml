# docs/reference/security.md says what each privilege buys and exposes.

# A release's chart names that release's image. In a clone, build the Dockerfile and name it here.
image:
  repository: evictcast
  # By default the chart's appVersion. It may end in @sha256:...
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets.
  pullSecrets: []

# The kubelet's API confirms its settings and gives the pods' use, and a watch on the API server
# gives the pods. When off, only publishing needs a token.
kubelet:
  enabled: true
  port: 10250
  # Who signed the kubelet's certificate. With `auto` the agent finds out on each node: the cluster,
  # the kubelet itself or OpenShift's signer. `cluster` trusts only the cluster's CA, `self` only
  # the file below, and `insecure` verifies nothing.
  tls: auto
  certificate: /var/lib/kubelet/pki/kubelet.crt
  # The agent never needs nodes/proxy, which allows exec into every pod. Before 1.33 it lets the
  # kubelet confirm the settings that the agent reads from the node's files.
  allowProxy: false

# Node conditions and Events. docs/conditions.md describes them.
publish:
  enabled: false
  # Confines each agent to its own Node and to our two conditions. It needs Kubernetes 1.30.
  admissionPolicy: true

# Moves pods off a node before its kubelet evicts them. It turns publishing on. See docs/relieve.md.
controller:
  enabled: false
  # Until this is set it only records what it would have done, and has no right to evict.
  act: false
  # One leads, and any others stand by.
  replicas: 1
  # Confines its writes on Nodes to our own taint. It needs Kubernetes 1.30.
  admissionPolicy: true
  # More flags for `evictcast controller`, such as --max-moves=20.
  extraArgs: []
  tolerations: []
  # While a node is short it holds a list of the cluster's pods.
  resources:
    requests:
      cpu: 10m
      memory: 64Mi
    limits:
      memory: 1Gi

# More flags for `evictcast agent`, such as --silence=ID.
extraArgs: []

# There is no CPU limit, since a throttled agent samples late.
resources:
  requests:
    cpu: 10m
    memory: 48Mi
  limits:
    memory: 128Mi

nodeSelector:
  kubernetes.io/os: linux
# Fargate's and other virtual nodes are always left out.
affinity: {}
tolerations:
  - operator: Exists
# The kubelet never evicts a pod of this class, and admits it under pressure.
priorityClassName: system-node-critical
updateStrategy:
  type: RollingUpdate
  rollingUpdate:
    maxUnavailable: 10%
podAnnotations: {}
podLabels: {}
# For every object and every pod.
commonLabels: {}
nameOverride: ""
fullnameOverride: ""

# Only for a runtime that gives other users no capability, such as Docker 20.10. Root can use the
# node's sockets and write below its /proc and /run, so this makes the pod root on the node.
runAsRoot: false
# Where SELinux confines containers, a type that may read the host, such as spc_t.
seLinuxType: ""
# `None` is only for a node whose / is no shared mount, as in Docker Desktop. The agent then holds
# on to every volume that was mounted when it started.
mountPropagation: HostToContainer

# Each `auto` below is true on a cluster that needs it or has the kind.

# Lets the agent use the SCC privileged and the SELinux type spc_t, and leaves the jobs' user to OpenShift.
openshift: auto
# A ResourceQuota, without which GKE keeps critical pods to kube-system.
priorityQuota: auto

web:
  port: 10147
  # A Secret whose key web.yaml is the agent's --web.config.file. Its keys are in /etc/evictcast.
  secret: ""
  # What that file turns on, so that probes and scrapes can follow: `none`, `server` or `mutual`.
  tls: none

recorder:
  enabled: false
  # On the host, so that it outlives the pod. The agent's user is made its owner.
  path: /var/lib/evictcast
  size: 64Mi

# For the Prometheus Operator. With no labels, each gets those that the cluster's only Prometheus selects.
podMonitor:
  enabled: auto
  labels: {}
  # More fields for its endpoint, such as interval, tlsConfig or basicAuth.
  endpoint: {}
prometheusRule:
  enabled: auto
  labels: {}
  # Where your copy of docs/runbooks.md can be read. It makes each runbook_url a link.
  runbookUrl: ""
  # Also install the alerts that the usual ones cover, such as EvictionForecast. See docs/alerts.md.
  extraAlerts: false
  # Alerts to leave out, as in {PodLimitImminent: true}.
  disabled: {}
  # For every alert. An alert's own labels win.
  additionalRuleLabels: {}
# Routes and inhibitions under which one incident pages once.
alertmanagerConfig:
  enabled: false
  labels: {}
  # Where to create it, which should be your Alertmanager's namespace. By default, the release's.
  namespace: ""
  # The two receivers' fields, such as pagerdutyConfigs.
  pager: {}
  tickets: {}

# ConfigMaps for Grafana's sidecar. With `auto` they come if the Prometheus Operator's kinds exist.
dashboards:
  enabled: auto
  labels:
    grafana_dashboard: "1"
  annotations: {}

# Lets in only these peers, and lets the agent reach only the kubelet's port and the API server's.
networkPolicy:
  enabled: false
  from:
    - namespaceSelector:
        matchLabels:
          kubernetes.io/metadata.name: monitoring
  apiServerPorts: [443, 6443]

# A CronJob that deletes Failed pods.
cleanup:
  enabled: false
  schedule: "17 * * * *"
  olderThan: 24h
  # How many of each owner's newest stay.
  keep: 1
  excludeNamespaces: []
  # By default any. `none` stands for pods with no owner.
  ownerKinds: []
  # Name each pod in the log.
  list: false
