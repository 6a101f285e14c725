version: 1
story: >
  This is the node of docker-data-disk-fills with the kubelet's root-dir moved to the data disk.
  The nodefs thresholds now guard the disk that really fills.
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
    - --root-dir=/data/kubelet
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
  - {event: evicted, signal: nodefs.available}
  - {victims: [exporter]}
  - {never: disk-full}
