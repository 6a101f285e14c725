version: 1
story: >
  Someone raised the memory threshold and listed nothing else, which drops every other default.
  The disk now fills to the last byte, and the kubelet does nothing.
duration: 40m
node:
  memory: 8Gi
  disks:
    - {mount: /, size: 50Gi, used: 10Gi}
kubelet:
  version: "1.34"
  config:
    evictionHard:
      memory.available: 500Mi
pods:
  - name: chatty
    use:
      logs: {0s: 0, 30m: 45Gi}
expect:
  - {event: disk-full}
  - {never: condition}
  - {victims: []}
