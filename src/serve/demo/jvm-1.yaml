story: A heap crosses the soft threshold before each collection, so MemoryPressure flaps.
duration: 90d
node:
  memory: 8Gi
  system: {memory: 1Gi, pids: 400}
  disks:
    - {mount: /, size: 100Gi, used: 20Gi, inodes-used: 300k}
kubelet:
  version: "1.34"
  config:
    systemReserved: {memory: 1Gi}
    podPidsLimit: 4096
    imageGCHighThresholdPercent: 75
    imageGCLowThresholdPercent: 70
    mergeDefaultEvictionSettings: true
    evictionSoft: {memory.available: 1Gi}
    evictionSoftGracePeriod: {memory.available: 5m}
    evictionMaxPodGracePeriod: 30
    evictionPressureTransitionPeriod: 1m
pods:
  - name: search
    requests: {memory: 6Gi}
    use:
      memory: {0s: 5Gi, sawtooth: {by: 1536Mi, every: 7m}}
      pids: 1
      threads: 240
