# docs/reference/security.md says what each privilege buys and exposes.

# No image is published. Build the repository's Dockerfile, push it, and name it here.
image:
  repository: evictcast
  # By default the chart's appVersion. It may end in @sha256:...
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets.
  pullSecrets: []

# The kubelet's API confirms its settings and names the pods. When off, only publishing needs a token.
kubelet:
  enabled: true
  port: 10250
  # Who signed the kubelet's certificate: `cluster` for the cluster's CA, `self` for the kubelet
  # itself, as under kubeadm, or `insecure` to verify nothing.
  tls: cluster
  # With `self`, that certificate on the host.
  certificate: /var/lib/kubelet/pki/kubelet.crt
  # Before 1.33 the settings and the pods need nodes/proxy, which also allows exec into every pod.
  allowProxy: false

# Node conditions and Events. docs/conditions.md describes them.
publish:
  enabled: false
  # Confines each agent to its own Node and to our two conditions. It needs Kubernetes 1.30.
  admissionPolicy: true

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

# For the Prometheus Operator. Give each the labels that your Prometheus selects.
podMonitor:
  enabled: false
  labels: {}
  # More fields for its endpoint, such as interval, tlsConfig or basicAuth.
  endpoint: {}
prometheusRule:
  enabled: false
  labels: {}
  # Where your copy of docs/runbooks.md can be read. It makes each runbook_url a link.
  runbookUrl: ""
  # Alerts to leave out, as in {EvictionHeadroomLow: true}.
  disabled: {}
  # For every alert. An alert's own labels win.
  additionalRuleLabels: {}
# Routes and inhibitions under which one incident pages once.
alertmanagerConfig:
  enabled: false
  labels: {}
  # The two receivers' fields, such as pagerdutyConfigs.
  pager: {}
  tickets: {}

# ConfigMaps for Grafana's sidecar.
dashboards:
  enabled: false
  labels:
    grafana_dashboard: "1"
  annotations: {}

# Lets in only these peers, and lets the agent reach only the kubelet's port and, to publish, the API server's.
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
