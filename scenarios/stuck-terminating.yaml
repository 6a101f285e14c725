version: 1
story: >
  A kubelet 1.10 is told to keep dead containers for 36 hours, and three finished pods are deleted.
  They stay Terminating and hold their disk until container GC may remove what they left.
duration: 38h
node:
  memory: 8Gi
  disks:
    - {mount: /, size: 100Gi, used: 20Gi}
  runtime: {name: docker}
kubelet:
  version: "1.10"
  flags:
    - --minimum-container-ttl-duration=36h
pods:
  - name: report
    controller: job
    replicas: 3
    runs-for: 30m
    delete-at: 1h
    use:
      writable-layer: {0s: 0, 30m: 15Gi}
expect:
  - {event: stuck, pod: report, count: 3, before: 1h}
  - {never: released, before: 35h59m}
  - {event: released, count: 3, after: 36h, before: 36h1m}
