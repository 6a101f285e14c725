version: 1
story: >
  This is the node of docker-data-disk-fills with imagefs thresholds added to the existing ones.
  The kubelet now evicts the pod that fills the data disk, with 15% of it still free.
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
    - --eviction-hard=memory.available<100Mi,nodefs.available<10%,nodefs.inodesFree<5%,imagefs.available<15%,imagefs.inodesFree<5%
pods:
  - name: web
    replicas: 2
    requests: {memory: 1Gi}
    use: {memory: 800Mi, writable-layer: 50Mi}
  - name: exporter
    use:
      memory: 300Mi
      writable-layer: {0s: 0, 40m: 90Gi}
expect:
  - {event: evicted, signal: imagefs.available}
  - {victims: [exporter]}
  - {never: disk-full}
