version: 1
story: >
  A system daemon leaks, and the kubelet works through pods of every QoS class and priority.
  Being over the request counts first and priority second, while the QoS class itself does not count.
duration: 30m
node:
  memory: 8Gi
  system:
    memory: {0s: 1Gi, 25m: 7600Mi}
kubelet:
  version: "1.34"
  flags:
    - --eviction-hard=memory.available<500Mi,nodefs.available<10%,nodefs.inodesFree<5%,imagefs.available<15%
    - --eviction-pressure-transition-period=10m
pods:
  - name: critical
    priority: system-node-critical
    use: {memory: 300Mi}
  - name: guaranteed
    limits: {cpu: 1, memory: 1Gi}
    use: {memory: 600Mi}
  - name: within-request-low-priority
    priority: -10
    requests: {memory: 1Gi}
    use: {memory: 500Mi}
  - name: over-request-high-priority
    priority: 1000
    requests: {memory: 100Mi}
    use: {memory: 1Gi}
  - name: best-effort
    use: {memory: 400Mi}
  - name: over-request
    requests: {memory: 100Mi}
    use: {memory: 800Mi}
expect:
  - victims: [over-request, best-effort, over-request-high-priority, within-request-low-priority, guaranteed]
  - {event: no-victim}
