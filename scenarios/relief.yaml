version: 1
story: >
  The controller moves a pod that leaks, so the kubelet evicts nothing. A Job then grows, and since
  it would lose its work, the pod that the kubelet would kill for it is moved instead.
duration: 110m
node:
  memory: 8Gi
  system: {memory: 1Gi}
kubelet:
  version: "1.34"
  flags: ["--eviction-hard=memory.available<500Mi,nodefs.available<10%,imagefs.available<15%"]
cluster:
  relieve: true
pods:
  - name: thumbs
    controller: deployment
    priority: -10
    use:
      memory: {0s: 2200Mi, noise: 20Mi}
  - name: ledger
    controller: statefulset
    replicas: 2
    requests: {memory: 512Mi}
    budget: {min-available: 1}
    use:
      memory: {0s: 700Mi, noise: 20Mi}
    termination: {grace: 1m, exits-after: 40s}
  - name: checkout
    controller: deployment
    priority: 100
    requests: {memory: 1Gi}
    use:
      memory: {0s: 500Mi, grows: {by: 150Mi, every: 1m}}
    termination: {pre-stop: 5s, exits-after: 9s}
  - name: export
    controller: job
    priority: 100
    start: 1h
    runs-for: 40m
    use:
      memory: {0s: 100Mi, 30m: 3400Mi}
expect:
  - {event: moved, pod: checkout, before: 26m}
  - {event: moved, pod: thumbs, after: 1h}
  - {event: moved, count: 2}
  - {event: completed, pod: export}
  - {never: evicted}
  - {never: budget-broken}
