version: 1
story: >
  A container writes to its own layer until it passes its ephemeral-storage limit.
  It is evicted with no DiskPressure.
duration: 40m
node:
  memory: 8Gi
kubelet:
  version: "1.34"
pods:
  - name: indexer
    limits: {ephemeral-storage: 2Gi}
    use:
      writable-layer: {0s: 100Mi, grows: {by: 100Mi, every: 1m}}
expect:
  - {event: limit-warning, pod: indexer, count: 1, before: 14m}
  - {event: evicted, pod: indexer, after: 19m, before: 21m}
  - {never: condition}
