version: 1
story: >
  A pod reads the same files again and again, so their page cache turns active.
  The kubelet counts that as used and evicts the pod, while free shows half the memory available.
duration: 30m
node:
  memory: 8Gi
  system: {memory: 1Gi, cache: 2Gi}
kubelet:
  version: "1.34"
pods:
  - name: web
    requests: {memory: 2Gi}
    use: {memory: 2Gi}
  - name: indexer
    requests: {memory: 1Gi}
    use:
      memory: 600Mi
      active-cache: {0s: 0, 20m: 6Gi}
expect:
  - {victims: [indexer]}
  - {never: oom-killed}
