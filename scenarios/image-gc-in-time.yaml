version: 1
story: >
  Old images and a slowly growing cache share one disk, and image GC is set to start at 75%.
  It removes the images well before the 85% at which DiskPressure begins.
duration: 1h
node:
  memory: 8Gi
  disks:
    - {mount: /, size: 100Gi, used: 20Gi}
  images:
    - {name: "app:1", size: 10Gi}
    - {name: "app:2", size: 10Gi}
    - {name: "app:3", size: 10Gi}
kubelet:
  version: "1.34"
  config:
    imageGCHighThresholdPercent: 75
    imageGCLowThresholdPercent: 65
pods:
  - name: cache
    use:
      writable-layer: {0s: 0, 50m: 50Gi}
expect:
  - {event: image-gc}
  - {never: condition}
  - {victims: []}
