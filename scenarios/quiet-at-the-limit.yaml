version: 1
story: >
  A database fills its memory limit with page cache, and a heap is level at 90% of its own.
  Neither is dying, so nothing warns.
duration: 40m
node:
  memory: 8Gi
kubelet:
  version: "1.34"
pods:
  - name: database
    limits: {memory: 2Gi}
    use:
      memory: 400Mi
      active-cache: {0s: 0, 15m: 3Gi}
  - name: heap
    limits: {memory: 2Gi}
    use:
      memory: {0s: 300Mi, 40s: 1840Mi, noise: 30Mi}
expect:
  - {never: limit-warning}
  - {never: oom-killed}
  - {never: condition}
