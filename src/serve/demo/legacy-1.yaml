story: An old kubelet keeps dead containers, so deleted pods stay Terminating.
duration: 90d
node:
  memory: 8Gi
  system: {memory: 1Gi, pids: 400}
  disks:
    - {mount: /, size: 100Gi, used: 20Gi, inodes-used: 300k}
  runtime: {name: docker}
kubelet:
  version: "1.20"
  flags:
    - --minimum-container-ttl-duration=720h
pods:
  - name: report
    controller: job
    replicas: 3
    runs-for: 30m
    delete-at: 1h
    use:
      writable-layer: {0s: 0, 30m: 10Gi}
  - name: billing
    requests: {memory: 2Gi}
    use:
      memory: {0s: 1700Mi, noise: 40Mi}
      pids: 25
