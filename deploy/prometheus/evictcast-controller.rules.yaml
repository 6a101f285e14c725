# The alerts of evictcast's controller. The chart installs them with it, and docs/alerts.md explains
# them. Its series need job="evictcast-controller".
groups:
  - name: evictcast-controller
    interval: 30s
    rules:
      # The nodes still page as they would without a controller, so this is only a ticket.
      - alert: ReliefStopped
        expr: max by (cluster, job, reason) (evictcast_relief_stopped) == 1
        labels:
          severity: warning
        annotations:
          summary: The controller has stopped moving pods.
          description: >-
            {{ if eq $labels.reason "wave" }}Many nodes are short at once{{ else }}It has reached its cap of moves for an hour{{ end }},
            so the kubelets may evict. Run: kubectl evictcast nodes
          runbook_url: docs/runbooks.md#reliefstopped

      - alert: ReliefWorkloadReturns
        expr: max by (cluster, job, namespace, workload) (evictcast_relief_workload_stopped)
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.workload }} keeps making nodes run short."
          description: The controller will not move it again today, since that only spreads the trouble.
          runbook_url: docs/runbooks.md#reliefworkloadreturns

      - alert: ReliefFailing
        expr: |
          max by (cluster, job) (evictcast_relief_failing_nodes) > 0
          or max by (cluster, job) (evictcast_relief_leading) == 0
          or max by (cluster, job) (up{job="evictcast-controller"}) == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The controller cannot do its work.
          description: It is down, has no leader, or cannot read or change a node that is short. Its log says why.
          runbook_url: docs/runbooks.md#relieffailing
