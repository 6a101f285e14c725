version: 1
story: >
  With the defaults image GC starts where eviction does, and it looks only every five minutes.
  DiskPressure comes first, and when the images that it reclaims are used up too, a pod is evicted.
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
pods:
  - name: cache
    use:
      writable-layer: {0s: 0, 45m: 70Gi}
expect:
  - {never: image-gc}
  - {event: reclaim, count: 1, before: 25m}
  - {event: condition, condition: DiskPressure, status: True, count: 2}
  - {victims: [cache]}
