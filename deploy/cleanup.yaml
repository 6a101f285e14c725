# Every hour, deletes the Failed pods that ended over a day ago, except the newest of each owner.
# docs/cleanup.md says how to add an archive, and how to let it clean up after Jobs.
# deploy/render writes this from the chart. Name your image in place of evictcast.
apiVersion: v1
kind: Namespace
metadata:
  name: evictcast-cleanup
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "evictcast-cleanup"
  namespace: "evictcast-cleanup"
  labels:
    app.kubernetes.io/component: cleanup
    app.kubernetes.io/instance: evictcast
    app.kubernetes.io/name: evictcast
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "evictcast-cleanup"
  labels:
    app.kubernetes.io/component: cleanup
    app.kubernetes.io/instance: evictcast
    app.kubernetes.io/name: evictcast
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "evictcast-cleanup"
  labels:
    app.kubernetes.io/component: cleanup
    app.kubernetes.io/instance: evictcast
    app.kubernetes.io/name: evictcast
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: "evictcast-cleanup"
subjects:
  - kind: ServiceAccount
    name: "evictcast-cleanup"
    namespace: "evictcast-cleanup"
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: "evictcast-cleanup"
  namespace: "evictcast-cleanup"
  labels:
    app.kubernetes.io/component: cleanup
    app.kubernetes.io/instance: evictcast
    app.kubernetes.io/name: evictcast
spec:
  schedule: "17 * * * *"
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 600
  successfulJobsHistoryLimit: 3
  failedJobsHistoryLimit: 3
  jobTemplate:
    spec:
      ttlSecondsAfterFinished: 86400
      # The next run carries on from wherever this one fails or is stopped.
      activeDeadlineSeconds: 3000
      backoffLimit: 0
      template:
        metadata:
          labels:
            app.kubernetes.io/component: cleanup
            app.kubernetes.io/instance: evictcast
            app.kubernetes.io/name: evictcast
        spec:
          serviceAccountName: "evictcast-cleanup"
          nodeSelector:
            kubernetes.io/os: linux
          securityContext:
            runAsNonRoot: true
            runAsUser: 65534
            runAsGroup: 65534
            seccompProfile:
              type: RuntimeDefault
          restartPolicy: Never
          containers:
            - name: cleanup
              image: "evictcast:0.1.0"
              imagePullPolicy: IfNotPresent
              args:
                - cleanup
                - --delete
                - --older-than=24h
                - --keep=1
              resources:
                requests:
                  cpu: 10m
                  memory: 32Mi
                limits:
                  memory: 192Mi
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities:
                  drop: [ALL]
