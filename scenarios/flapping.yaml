version: 1
story: >
  A heap grows past the soft threshold and is collected, every three minutes.
  With next to no transition period, MemoryPressure and its taint come and go each time.
duration: 30m
node:
  memory: 8Gi
  system: {memory: 1Gi}
kubelet:
  version: "1.34"
  config:
    evictionSoft:
      memory.available: 1Gi
    evictionSoftGracePeriod:
      memory.available: 2m
    evictionMaxPodGracePeriod: 30
    evictionPressureTransitionPeriod: 1s
pods:
  - name: jvm
    requests: {memory: 6Gi}
    use:
      memory: {0s: 5Gi, sawtooth: {by: 1536Mi, every: 3m}}
expect:
  - {event: condition, condition: MemoryPressure, status: True, count: 10}
  - {event: taint, status: added, count: 10}
  - {victims: []}
