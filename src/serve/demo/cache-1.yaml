story: Sits steadily just above its memory threshold, which is never a page. The extra alerts make it a ticket.
duration: 90d
node:
  memory: 16Gi
  system: {memory: 1Gi, pids: 400}
  disks:
    - {mount: /, size: 100Gi, used: 18Gi, inodes-used: 290k}
kubelet:
  version: "1.34"
  config:
    systemReserved: {memory: 1Gi}
    podPidsLimit: 4096
    imageGCHighThresholdPercent: 75
    imageGCLowThresholdPercent: 70
    mergeDefaultEvictionSettings: true
    evictionHard: {memory.available: 500Mi}
pods:
  - name: redis
    replicas: 2
    requests: {memory: 7Gi}
    use:
      memory: {0s: 7310Mi, noise: 15Mi}
      pids: 5
