version: 1
story: >
  A stress Deployment is pinned to one node, so each evicted pod is replaced there and then rejected, every second.
  Thousands of Evicted pod objects pile up, until an hourly cleanup job deletes them.
duration: 1h5m
node:
  memory: 8Gi
  system: {memory: 1Gi}
kubelet:
  version: "1.34"
  flags:
    - --eviction-hard=memory.available<500Mi,nodefs.available<10%,nodefs.inodesFree<5%,imagefs.available<15%
cluster:
  cleanup: {every: 1h}
pods:
  - name: stress
    controller: deployment
    replicas: 3
    pinned: true
    budget: {min-available: 3}
    use:
      memory: {0s: 100Mi, 5m: 2400Mi}
expect:
  - {event: evicted, pod: stress, at-least: 3}
  - {event: rejected, pod: stress, at-least: 1000, before: 1h}
  - {event: budget-broken}
  - {event: cleanup, count: 1}
