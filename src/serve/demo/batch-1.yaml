story: One job leaks processes and another small files, with hours to go.
duration: 90d
node:
  memory: 16Gi
  pids: 32768
  system: {memory: 1Gi, pids: 600}
  disks:
    - {mount: /, size: 100Gi, used: 26Gi, inodes-used: 400k}
kubelet:
  version: "1.34"
  config:
    systemReserved: {memory: 1Gi}
    imageGCHighThresholdPercent: 75
    imageGCLowThresholdPercent: 70
    mergeDefaultEvictionSettings: true
    evictionHard: {memory.available: 500Mi, pid.available: 10%}
pods:
  - name: crawler
    controller: deployment
    requests: {memory: 2Gi}
    use:
      memory: 1500Mi
      pids: {0s: 40, grows: {by: 110, every: 1m}}
  - name: thumbnails
    controller: deployment
    priority: 100
    requests: {memory: 2Gi}
    use:
      memory: 1Gi
      inodes: {grows: {by: 16k, every: 1m}}
      pids: 4
  - name: exporter
    controller: deployment
    priority: 200
    limits: {memory: 256Mi}
    use:
      memory: {0s: 6Mi, grows: {by: 2Mi, every: 1m}}
