version: 1
story: >
  A pod writes small session files without end, on a disk that stays almost empty.
  The inodes run out long before the bytes, and the default 5% threshold evicts it.
duration: 1h
node:
  memory: 8Gi
  disks:
    - {mount: /, size: 50Gi, used: 8Gi, inodes: 3200k, inodes-used: 200k}
kubelet:
  version: "1.34"
pods:
  - name: web
    use: {memory: 1Gi, writable-layer: 2Gi, inodes: 5k}
  - name: sessions
    use:
      inodes: {grows: {by: 70k, every: 1m}}
      writable-layer: {grows: {by: 280Mi, every: 1m}}
expect:
  - {event: evicted, pod: sessions, signal: nodefs.inodesFree}
  - {victims: [sessions]}
  - {lowest: nodefs.available, at-least: 25Gi}
