version: 1
story: >
  Docker's data-root is on a data disk, and the kubelet has thresholds only for the system disk.
  The data disk fills to the last byte with no DiskPressure and no eviction, and new pods cannot start.
duration: 1h
node:
  memory: 16Gi
  system: {memory: 1Gi}
  disks:
    - {mount: /, size: 50Gi, used: 10Gi}
    - {mount: /data, size: 100Gi, used: 20Gi}
  runtime: {name: docker, root: /data/docker}
kubelet:
  version: "1.23"
  flags:
    - --eviction-hard=memory.available<100Mi,nodefs.available<10%,nodefs.inodesFree<5%
pods:
  - name: web
    replicas: 2
    requests: {memory: 1Gi}
    use: {memory: 800Mi, writable-layer: 50Mi}
  - name: exporter
    use:
      memory: 300Mi
      writable-layer: {0s: 0, 40m: 90Gi}
  - name: latecomer
    start: 45m
expect:
  - {event: disk-full, signal: imagefs.available, before: 40m}
  - {never: condition}
  - {victims: []}
  - {event: pending, pod: latecomer}
