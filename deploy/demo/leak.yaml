# A pod that fills its emptyDir in 15 minutes, and is then evicted. docs/getting-started.md uses it.
apiVersion: v1
kind: Pod
metadata:
  name: evictcast-leak
spec:
  restartPolicy: Never
  terminationGracePeriodSeconds: 1
  containers:
    - name: leak
      image: busybox:1.37
      command: [sh, -c, "while head -c 1048576 /dev/zero >>/scratch/file; do sleep 6; done"]
      volumeMounts:
        - {name: scratch, mountPath: /scratch}
  volumes:
    - {name: scratch, emptyDir: {sizeLimit: 150Mi}}
