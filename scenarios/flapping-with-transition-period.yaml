version: 1
story: >
  This is the load of flapping with the default transition period of five minutes.
  The condition stops flapping, but now the node stays tainted for as long as the load goes on.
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
    evictionPressureTransitionPeriod: 5m
pods:
  - name: jvm
    requests: {memory: 6Gi}
    use:
      memory: {0s: 5Gi, sawtooth: {by: 1536Mi, every: 3m}}
expect:
  - {event: condition, condition: MemoryPressure, status: True, count: 1}
  - {event: taint, status: added, count: 1}
  - {victims: []}
