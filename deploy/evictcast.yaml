# The agent, on every node. docs/reference/security.md says what each privilege buys and exposes.
# deploy/render writes this from the chart. Name your image in place of evictcast.
apiVersion: v1
kind: Namespace
metadata:
  name: evictcast
  labels:
    pod-security.kubernetes.io/enforce: privileged
    pod-security.kubernetes.io/warn: privileged
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "evictcast"
  namespace: "evictcast"
  labels:
    app.kubernetes.io/component: agent
    app.kubernetes.io/instance: evictcast
    app.kubernetes.io/name: evictcast
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "evictcast"
  labels:
    app.kubernetes.io/component: agent
    app.kubernetes.io/instance: evictcast
    app.kubernetes.io/name: evictcast
rules:
  - apiGroups: [""]
    resources: [nodes/configz, nodes/metrics, nodes/pods, nodes/stats]
    verbs: [get]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "evictcast"
  labels:
    app.kubernetes.io/component: agent
    app.kubernetes.io/instance: evictcast
    app.kubernetes.io/name: evictcast
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: "evictcast"
subjects:
  - kind: ServiceAccount
    name: "evictcast"
    namespace: "evictcast"
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: "evictcast"
  namespace: "evictcast"
  labels:
    app.kubernetes.io/component: agent
    app.kubernetes.io/instance: evictcast
    app.kubernetes.io/name: evictcast
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: evictcast
      app.kubernetes.io/instance: "evictcast"
      app.kubernetes.io/component: agent
  updateStrategy:
    rollingUpdate:
      maxUnavailable: 10%
    type: RollingUpdate
  template:
    metadata:
      labels:
        app.kubernetes.io/component: agent
        app.kubernetes.io/instance: evictcast
        app.kubernetes.io/name: evictcast
      annotations:
        evictcast/private-port: "10146"
    spec:
      serviceAccountName: "evictcast"
      automountServiceAccountToken: true
      enableServiceLinks: false
      priorityClassName: "system-node-critical"
      tolerations:
        - operator: Exists
      nodeSelector:
        kubernetes.io/os: linux
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions:
              - key: eks.amazonaws.com/compute-type
                operator: NotIn
                values:
                - fargate
              - key: type
                operator: NotIn
                values:
                - virtual-kubelet
                - kwok
      # From Linux 6.14 pid_max is that of the reader's PID namespace, whichever /proc it reads.
      hostPID: true
      securityContext:
        # A read-only mount of / leaves sockets and submounts open to root. This user owns nothing.
        runAsNonRoot: true
        runAsUser: 10147
        runAsGroup: 10147
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: agent
          image: "evictcast:0.1.0"
          imagePullPolicy: IfNotPresent
          command: [/evictcast-pod, read]
          args:
            - agent
            - --host-root=/host
            - --web.listen-address=:10147
            - --web.private-port=10146
            # The brackets are for IPv6, and do no harm to IPv4.
            - --kubelet-url=https://[$(NODE_IP)]:10250
            - --watch-pods
            - --node-name=$(NODE_NAME)
          env:
            - name: NODE_IP
              valueFrom: {fieldRef: {apiVersion: v1, fieldPath: status.hostIP}}
            - name: NODE_NAME
              valueFrom: {fieldRef: {apiVersion: v1, fieldPath: spec.nodeName}}
          ports:
            - {name: metrics, containerPort: 10147}
          readinessProbe:
            httpGet: {port: metrics, path: /readyz, scheme: HTTP}
            timeoutSeconds: 5
          # A starved node is slow, and a restart would lose the forecast when it matters most.
          livenessProbe:
            httpGet: {port: metrics, path: /healthz, scheme: HTTP}
            timeoutSeconds: 5
            periodSeconds: 30
            failureThreshold: 10
          resources:
            limits:
              memory: 128Mi
            requests:
              cpu: 10m
              memory: 48Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: [DAC_READ_SEARCH, IPC_LOCK]
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            # Without propagation this would hold every volume that was mounted when it started.
            - {name: host, mountPath: /host, readOnly: true, mountPropagation: HostToContainer}
      volumes:
        - name: host
          hostPath: {path: /, type: Directory}
