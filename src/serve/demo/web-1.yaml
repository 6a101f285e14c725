story: Healthy, and set up well.
duration: 90d
node:
  memory: 16Gi
  system: {memory: 900Mi, pids: 400}
  disks:
    - {mount: /, size: 100Gi, used: 24Gi, inodes-used: 310k}
kubelet:
  version: "1.34"
  config:
    systemReserved: {memory: 1Gi}
    podPidsLimit: 4096
    imageGCHighThresholdPercent: 75
    imageGCLowThresholdPercent: 70
    mergeDefaultEvictionSettings: true
    evictionHard: {memory.available: 500Mi, pid.available: 5%}
pods:
  - name: web
    replicas: 4
    requests: {memory: 2Gi}
    use:
      memory: {0s: 1500Mi, noise: 60Mi}
      logs: {sawtooth: {by: 50Mi, every: 20m}}
      pids: 12
