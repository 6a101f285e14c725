version: 1
story: >
  Docker's data disk is nearly empty, while a daemon's logs fill the small system disk.
  The kubelet evicts every pod in turn, and it does not help, because none of them is the cause.
duration: 1h
node:
  memory: 16Gi
  system: {memory: 1Gi}
  disks:
    - mount: /
      size: 50Gi
      used: {0s: 30Gi, 40m: 47Gi}  # /var/log/messages
    - {mount: /data, size: 500Gi, used: 20Gi}
  runtime: {name: docker, root: /data/docker}
kubelet:
  version: "1.23"
  flags:
    - --eviction-hard=memory.available<100Mi,nodefs.available<10%,nodefs.inodesFree<5%
pods:
  - name: web
    use: {memory: 800Mi, logs: 200Mi, empty-dir: 20Mi}
  - name: database
    priority: 1000
    use: {memory: 4Gi, logs: 50Mi}
expect:
  - {event: evicted, signal: nodefs.available, count: 2}
  - {event: no-victim}
  - {lowest: imagefs.available, at-least: 470Gi}
