version: 1
story: >
  A slow leak crosses the soft threshold and is evicted when the grace period has run out.
  A faster one then reaches the hard threshold before its grace period is over.
duration: 100m
node:
  memory: 8Gi
  system: {memory: 1Gi}
kubelet:
  version: "1.34"
  config:
    evictionHard:
      memory.available: 500Mi
      nodefs.available: 10%
      nodefs.inodesFree: 5%
      imagefs.available: 15%
    evictionSoft:
      memory.available: 1536Mi
    evictionSoftGracePeriod:
      memory.available: 2m
    evictionMaxPodGracePeriod: 30
pods:
  - name: web
    replicas: 2
    requests: {memory: 1Gi}
    use:
      memory: {0s: 700Mi, noise: 30Mi}
  - name: slow-leak
    requests: {memory: 1Gi}
    use:
      memory: {0s: 500Mi, grows: {by: 180Mi, every: 1m}}
    termination: {pre-stop: 5s, exits-after: 10s}
  - name: fast-leak
    start: 1h
    requests: {memory: 1Gi}
    use:
      memory: {0s: 500Mi, grows: {by: 1Gi, every: 1m}}
expect:
  - {event: condition, condition: MemoryPressure, status: True, count: 2}
  - {event: evicted, pod: slow-leak, after: 22m, before: 24m}
  - {victims: [slow-leak, fast-leak]}
  - {never: oom-killed}
  - {lead: 5m}
