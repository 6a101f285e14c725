version: 1
story: >
  A pod writes past the size limit of its emptyDir on a disk with plenty of room.
  It is evicted with no DiskPressure, once the kubelet next measures the volume.
duration: 20m
node:
  memory: 8Gi
kubelet:
  version: "1.34"
pods:
  - name: transcoder
    empty-dir: {size-limit: 1Gi}
    use:
      empty-dir: {0s: 0, 20m: 2Gi}
expect:
  - {event: limit-warning, pod: transcoder, before: 5m}
  - {event: evicted, pod: transcoder, signal: emptydirfs.limit, after: 10m, before: 12m}
  - {never: condition}
