# A pod that takes all of its node's memory within ten minutes, until the kubelet evicts it. Other
# pods on that node may be evicted too, so it is only for a test cluster. docs/getting-started.md uses it.
apiVersion: v1
kind: Pod
metadata:
  name: evictcast-memory-leak
spec:
  restartPolicy: Never
  terminationGracePeriodSeconds: 1
  containers:
    - name: leak
      image: busybox:1.37
      command:
        - sh
        - -c
        - |
          kib=$(awk '/^MemAvailable/ { print int($2 / 200) }' /proc/meminfo)
          while head -c "$((kib * 1024))" /dev/zero >>/scratch/file; do sleep 3; done
      volumeMounts:
        - {name: scratch, mountPath: /scratch}
  volumes:
    - {name: scratch, emptyDir: {medium: Memory}}
