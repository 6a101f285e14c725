version: 1
story: >
  A job takes all the memory that is left in five seconds, between two of the kubelet's passes.
  The kernel's OOM killer gets there first and kills a BestEffort bystander, with no eviction at all.
duration: 10m
node:
  memory: 8Gi
  system: {memory: 1Gi}
kubelet:
  version: "1.34"
pods:
  - name: bystander
    use: {memory: 1Gi}
  - name: burst
    requests: {memory: 6Gi}
    use:
      memory: {0s: 2Gi, 5m1s: 2Gi, 5m6s: 6500Mi, 5m7s: 2Gi}
expect:
  - {event: oom-killed, pod: bystander, after: 5m1s, before: 5m9s}
  - {event: restarted, pod: bystander}
  - {never: condition}
  - {victims: []}
