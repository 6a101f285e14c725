version: 1
story: >
  One eviction would lift memory above the threshold, but the minimum reclaim asks for 1Gi more.
  The kubelet goes on, and takes two more pods while the signal is above its line.
duration: 20m
node:
  memory: 8Gi
  system:
    memory: {0s: 4Gi, 10m: 5500Mi}
kubelet:
  version: "1.34"
  config:
    mergeDefaultEvictionSettings: true
    evictionHard:
      memory.available: 1Gi
    evictionMinimumReclaim:
      memory.available: 1Gi
pods:
  - {name: first, use: {memory: 500Mi}}
  - {name: second, use: {memory: 450Mi}}
  - {name: third, use: {memory: 420Mi}}
  - {name: spared, use: {memory: 400Mi}}
expect:
  - {victims: [first, second, third]}
  - {event: threshold, signal: memory.available, status: armed, count: 1}
