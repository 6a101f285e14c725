story: A pod leaks memory until it is evicted, and so does each replacement. A pod with a disruption budget goes first.
duration: 90d
node:
  memory: 16Gi
  system: {memory: 1Gi, pids: 400}
  disks:
    - {mount: /, size: 100Gi, used: 22Gi, inodes-used: 330k}
kubelet:
  version: "1.34"
  config:
    systemReserved: {memory: 1Gi}
    podPidsLimit: 4096
    imageGCHighThresholdPercent: 75
    imageGCLowThresholdPercent: 70
    mergeDefaultEvictionSettings: true
    evictionHard: {memory.available: 500Mi}
    evictionSoft: {memory.available: 1536Mi}
    evictionSoftGracePeriod: {memory.available: 2m}
    evictionMaxPodGracePeriod: 30
pods:
  - name: cart
    replicas: 3
    requests: {memory: 2Gi}
    use:
      memory: {0s: 1800Mi, noise: 20Mi}
      pids: 20
  - name: checkout
    controller: deployment
    start: 88m
    requests: {memory: 2Gi}
    use:
      memory: {0s: 1Gi, grows: {by: 200Mi, every: 1m}}
      pids: 30
  - name: ledger
    controller: statefulset
    priority: -10
    budget: {min-available: 1}
    use:
      memory: 20Mi
      pids: 5
