story: Logs take the disk past a soft threshold, and the grace period runs.
duration: 90d
node:
  memory: 16Gi
  system: {memory: 1Gi, pids: 400}
  disks:
    - {mount: /, size: 100Gi, used: 40Gi, inodes-used: 350k}
kubelet:
  version: "1.34"
  config:
    systemReserved: {memory: 1Gi}
    podPidsLimit: 4096
    imageGCHighThresholdPercent: 75
    imageGCLowThresholdPercent: 70
    mergeDefaultEvictionSettings: true
    evictionHard: {memory.available: 500Mi, nodefs.available: 5%, imagefs.available: 5%}
    evictionSoft: {nodefs.available: 20%}
    evictionSoftGracePeriod: {nodefs.available: 15m}
    evictionMaxPodGracePeriod: 30
pods:
  - name: ingress
    controller: deployment
    start: 77m
    requests: {memory: 1Gi}
    use:
      memory: 700Mi
      logs: {grows: {by: 1000Mi, every: 2m}, 0s: 20Gi}
      pids: 16
  - name: shipper
    requests: {memory: 512Mi, ephemeral-storage: 2Gi}
    empty-dir: {size-limit: 1Gi}
    use:
      memory: 300Mi
      empty-dir: {0s: 840Mi, sawtooth: {by: 120Mi, every: 15m}}
      pids: 8
