version: 1
story: >
  Files pile up in an emptyDir in memory. The kernel cannot reclaim them, so they count
  against the memory limit, and they are still there when the container restarts.
duration: 40m
node:
  memory: 8Gi
kubelet:
  version: "1.34"
pods:
  - name: renderer
    limits: {memory: 1Gi}
    empty-dir: {in-memory: true}
    use:
      memory: 300Mi
      empty-dir: {0s: 0, 20m: 800Mi}
expect:
  - {event: limit-warning, pod: renderer, before: 12m}
  - {event: oom-killed, pod: renderer, after: 17m, before: 19m}
  - {never: evicted}
  - {never: condition}
