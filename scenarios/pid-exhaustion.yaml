version: 1
story: >
  A pod leaks threads until the node is short of PIDs.
  The kubelet ranks by priority and then by processes, so two innocent pods go before the culprit.
duration: 30m
node:
  memory: 8Gi
  pids: 32768
  system: {pids: 600}
kubelet:
  version: "1.34"
  config:
    mergeDefaultEvictionSettings: true
    evictionHard:
      pid.available: 10%
pods:
  - {name: low-priority, priority: -5, use: {pids: 1}}
  - {name: prefork, use: {pids: 40}}
  - name: thread-leak
    use:
      pids: 1
      threads: {grows: {by: 1500, every: 1m}}
  - {name: high-priority, priority: 100, use: {pids: 200}}
expect:
  - {event: condition, condition: PIDPressure, status: True}
  - {victims: [low-priority, prefork, thread-leak]}
