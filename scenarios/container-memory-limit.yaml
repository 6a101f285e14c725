version: 1
story: >
  A heap leaks into its container's memory limit on a node with plenty to spare.
  The kernel kills it, which is no eviction, and it leaks again.
duration: 40m
node:
  memory: 8Gi
kubelet:
  version: "1.34"
pods:
  - name: cart
    limits: {memory: 1Gi}
    use:
      memory: {0s: 200Mi, grows: {by: 55Mi, every: 1m}}
expect:
  - {event: limit-warning, pod: cart, signal: containermemory.limit, before: 9m}
  - {event: oom-killed, pod: cart, after: 14m, before: 16m}
  - {never: evicted}
  - {never: condition}
