story: No threshold guards the data disk, so it fills to the last byte with no eviction.
duration: 90d
node:
  memory: 32Gi
  system: {memory: 2Gi, pids: 500}
  disks:
    - {mount: /, size: 50Gi, used: 12Gi, inodes-used: 280k}
    - mount: /data
      size: 200Gi
      used: {0s: 60Gi, sawtooth: {by: 145Gi, every: 140m}}
      inodes-used: 900k
  runtime: {root: /data/containerd}
kubelet:
  version: "1.31"
  flags:
    - --eviction-hard=memory.available<500Mi,nodefs.available<10%,nodefs.inodesFree<5%
pods:
  - name: runner
    replicas: 3
    requests: {memory: 4Gi}
    use:
      memory: {0s: 3Gi, noise: 200Mi}
      logs: 200Mi
      pids: 60
