version: 1
story: >
  In a rollout the old pod takes four minutes to drain, and keeps its memory while the new one warms up.
  It is within its request, so the kubelet evicts a bystander instead.
duration: 20m
node:
  memory: 8Gi
  system: {memory: 1500Mi}
kubelet:
  version: "1.34"
  flags:
    - --eviction-hard=memory.available<500Mi,nodefs.available<10%,nodefs.inodesFree<5%,imagefs.available<15%
pods:
  - name: api-old
    requests: {memory: 3Gi}
    use: {memory: 2800Mi}
    delete-at: 5m
    termination: {grace: 5m, pre-stop: 4m}
  - name: api-new
    start: 5m
    requests: {memory: 3Gi}
    use:
      memory: {0s: 200Mi, 3m: 2800Mi}
  - name: bystander
    requests: {memory: 200Mi}
    use: {memory: 900Mi}
expect:
  - {victims: [bystander]}
  - {event: evicted, after: 5m, before: 9m}
  - {event: stopped, pod: api-old, after: 9m}
