# Made from evictcast.rules.yaml by `INSTA_UPDATE=always cargo test --test monitoring prometheusrule`.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: evictcast
  labels:
    app.kubernetes.io/name: evictcast
spec:
  groups:
    - name: evictcast-pages
      interval: 15s
      rules:
        - record: cluster:evictcast_agents:count
          expr: count by (cluster, job) (up{job="evictcast"})

        # The signals whose page is up. A node that is short of memory may fail a few scrapes, and
        # that must not clear its page.
        - record: node_signal:evictcast_imminent:last5m
          expr: last_over_time(evictcast_eviction_imminent{signal=~".*[mM]emory.*"}[5m]) == 1
          labels:
            condition: MemoryPressure
        - record: node_signal:evictcast_imminent:last5m
          expr: last_over_time(evictcast_eviction_imminent{signal=~".*fs[.].*"}[5m]) == 1
          labels:
            condition: DiskPressure
        - record: node_signal:evictcast_imminent:last5m
          expr: last_over_time(evictcast_eviction_imminent{signal="pid.available"}[5m]) == 1
          labels:
            condition: PIDPressure

        # The same with the workload that is the cause, where the agent knows of one.
        - record: node_signal_workload:evictcast_imminent:last5m
          expr: |
            node_signal:evictcast_imminent:last5m
              * on (cluster, job, node, signal) group_left (workload)
              topk by (cluster, job, node, signal) (1, evictcast_culprit_share_ratio{workload!=""} > bool 0)
            or on (cluster, job, node, signal) (
              node_signal_workload:evictcast_imminent:last5m
              and on (cluster, job, node, signal) (node_signal:evictcast_imminent:last5m unless on (cluster, job, node, signal) evictcast_eviction_imminent)
            )

        # Of each such workload's nodes, the one that has least time left. A page that is only held counts as a year.
        - record: workload:evictcast_forecast_seconds:soonest
          expr: |
            bottomk by (cluster, job, condition, workload) (1,
              node_signal_workload:evictcast_imminent:last5m * on (cluster, job, node, signal) group_left
                min by (cluster, job, node, signal) (evictcast_forecast_seconds{estimate="expected"})
              or node_signal_workload:evictcast_imminent:last5m * 365 * 86400
            )

        # A workload is one incident, however many nodes it runs on, so this rule reads its own last
        # result. Its four parts are:
        # 1. A workload's page stays as it began, until none of its nodes pages.
        # 2. A workload that has no page gets one.
        # 3. So does one that is near an eviction again, after half an hour in which its page was only held.
        # 4. A node with no known workload gets its own. If the shortage was sudden it waits 30 s, in
        #    which the kubelet's figures may show the workload.
        - record: node_signal:evictcast_page:firing
          expr: |
            (node_signal:evictcast_page:firing{workload!=""} and on (cluster, job, condition, workload) workload:evictcast_forecast_seconds:soonest)
            or (workload:evictcast_forecast_seconds:soonest unless on (cluster, job, condition, workload) node_signal:evictcast_page:firing)
            or (
              workload:evictcast_forecast_seconds:soonest < 3600
              and on (cluster, job, condition, workload) node_signal:evictcast_page:firing offset 30m
              unless on (cluster, job, condition, workload) min_over_time(workload:evictcast_forecast_seconds:soonest[30m] offset 30s) < 3600
            )
            or (
              node_signal:evictcast_imminent:last5m
              unless on (cluster, job, node, signal) node_signal_workload:evictcast_imminent:last5m
              unless on (cluster, job, node, signal) (
                evictcast_forecast_seconds{estimate="expected"} == 0
                unless on (cluster, job, node, signal) node_signal:evictcast_imminent:last5m offset 30s
              )
            )

        - record: cluster_condition:evictcast_pages:count
          expr: count by (cluster, job, condition) (count by (cluster, job, node, condition) (node_signal:evictcast_page:firing))

        # The order matters: Alertmanager must have the wave before the pages that it holds back.
        - alert: EvictionWave
          expr: |
            max_over_time(cluster_condition:evictcast_pages:count[15m])
              >= ignoring (condition) group_left clamp_min(cluster:evictcast_agents:count / 100, 3)
          labels:
            severity: critical
          annotations:
            summary: >-
              Many nodes are at or near {{ $labels.condition }}, with different or unknown causes.
              {{- $here := printf "cluster=%q,condition=%q" $labels.cluster $labels.condition }}
              {{- range printf "count(count by (node) (node_signal:evictcast_imminent:last5m{%s}))" $here | query }} Nodes now: {{ .Value }}.{{ end }}
              {{- range printf "sort_desc(topk(3, count by (workload) (node_signal_workload:evictcast_imminent:last5m{%s})))" $here | query }}
              {{ .Labels.workload }} is the cause on {{ .Value }}.{{ end }}
            description: >-
              In the last 15 minutes, {{ $value }} nodes at once had pages of their own for {{ $labels.condition }}.
              {{- $kin := $labels.condition | reReplaceAll "Pressure" "" | reReplaceAll "Disk" "fs" | printf "(?i).*%s.*" }}
              {{- range printf "bottomk(1, evictcast_forecast_seconds{estimate='expected',cluster=%q,signal=~%q} and on (node, signal) evictcast_eviction_imminent{cluster=%[1]q} == 1)" $labels.cluster $kin | query }}
              The soonest is {{ .Labels.signal }} on {{ .Labels.node }}. Time left: {{ .Value | humanizeDuration }}.{{ end }}
              Run: kubectl evictcast nodes
            runbook_url: docs/runbooks.md#evictionwave

        # The engine has already weighed the evidence, and keeps the gauge from flapping. A `for`
        # would only spend the notice, and make Prometheus disagree with `simulate` and `replay`.
        - alert: EvictionImminent
          expr: node_signal:evictcast_page:firing
          labels:
            severity: critical
          annotations:
            # A workload's page tells of whichever of its nodes has least time left.
            summary: >-
              {{- $at := $labels }}
              {{- range printf "workload:evictcast_forecast_seconds:soonest{cluster=%q,condition=%q,workload=%q}" $labels.cluster $labels.condition $labels.workload | query }}{{ $at = .Labels }}{{ end }}
              {{- $at.node }}
              {{- $own := printf "cluster=%q,node=%q,signal=%q" $labels.cluster $at.node $at.signal }}
              {{- $fills := eq $at.outcome "full" }}
              {{- $left := printf "evictcast_forecast_seconds{estimate='expected',%s}" $own }}
              {{- range query $left }}
              {{- if gt .Value 0.0 }} will {{ if $fills }}fill a disk that no threshold guards{{ else }}start to evict pods{{ end }} in about
              {{- if lt .Value 90.0 }} {{ .Value }} seconds{{ else }} {{ printf "round(%s / 60)" $left | query | first | value }} minutes{{ end }}
              {{- else if $fills }} has filled a disk that no threshold guards
              {{- else }} can evict pods now{{ end }}
              {{- else }} was short, or about to be{{ end }} ({{ $at.signal }}).
              {{- if $labels.workload }} The cause is {{ $labels.workload }}
              {{- range printf "count(count by (node) (node_signal_workload:evictcast_imminent:last5m{cluster=%q,node!=%q,condition=%q,workload=%q}))" $labels.cluster $at.node $labels.condition $labels.workload | query }}, also on {{ .Value }} other node{{ if gt .Value 1.0 }}s{{ end }}{{ end }}.
              {{- else if printf "evictcast_culprit_share_ratio{culprit='outside-pods',%s}" $own | query }} The cause is something outside the pods.
              {{- else }} No one workload is known to be the cause.{{ end }}
              {{- if printf "evictcast_pods_before_culprit{%s} == 0" $own | query }} No other pod would be evicted before it.{{ end }}
              {{- with printf "sort(evictcast_pod_before_culprit_rank{%s} <= 5)" $own | query }}
              The kubelet would first evict{{ range $n, $pod := . }}{{ if $n }},{{ end }} {{ $pod.Labels.namespace }}/{{ $pod.Labels.pod }}{{ end }}
              {{- range printf "evictcast_pods_before_culprit{%s} - 5 > 0" $own | query }} and {{ .Value }} more{{ end }}.{{ end }}
              {{- with printf "sort(evictcast_pod_before_culprit_rank{budget='covered',%s})" $own | query }}
              The kubelet would ignore the disruption budget of{{ range $n, $pod := . }}{{ if $n }},{{ end }} {{ $pod.Labels.namespace }}/{{ $pod.Labels.pod }}{{ end }}.{{ end }}
              {{- if printf "evictcast_pod_before_culprit_rank{budget='unknown',%s}" $own | query }}
              Their disruption budgets could not all be read.{{ end }}
            description: >-
              {{- $at := $labels }}
              {{- range printf "workload:evictcast_forecast_seconds:soonest{cluster=%q,condition=%q,workload=%q}" $labels.cluster $labels.condition $labels.workload | query }}{{ $at = .Labels }}{{ end }}
              {{- $at.signal }} on {{ $at.node }}
              {{- $node := printf "cluster=%q,node=%q" $labels.cluster $at.node }}
              {{- $own := printf "%s,signal=%q" $node $at.signal }}
              {{- $unit := "bytes" }}{{ if match "inodes" $at.signal }}{{ $unit = "inodes" }}{{ else if match "^pid" $at.signal }}{{ $unit = "pids" }}{{ end }}
              {{- $resource := $unit }}{{ if match "[mM]emory" $at.signal }}{{ $resource = "memory" }}{{ else if eq $unit "bytes" }}{{ $resource = "ephemeral-storage" }}{{ end }}
              {{- $kin := printf "%s|.*[mM]emory.*|" $at.signal }}{{ if printf "node:evictcast_one_disk:count{%s}" $node | query }}{{ $kin = ".*" }}{{ end }}
              {{- $began := printf "scalar(min(ALERTS_FOR_STATE{alertname='EvictionImminent',cluster=%q,node=%q,signal=%q,workload=%q}) or vector(time()))" $labels.cluster $labels.node $labels.signal $labels.workload }}
              {{- $evicted := printf "sort_desc(topk(3, evictcast_pod_death_timestamp_seconds{%s,cause='node-pressure',resource=%q,signal=~%q} > %s - 120))" $node $resource $kin $began | query }}
              {{- $left := printf "evictcast_forecast_seconds{estimate='expected',%s}" $own | query }}
              {{- $isNow := false }}{{ range $left }}{{ $isNow = le .Value 0.0 }}{{ end }}
              {{- if eq $at.outcome "full" }}
              {{- if $isNow }} has run out{{ else if $left }} is about to run out{{ else }} was running out{{ end }}, and no threshold guards it.
              {{- else if $evicted }} has caused an eviction. Evicted:
              {{- range $n, $pod := $evicted }}{{ if $n }},{{ end }} {{ $pod.Labels.namespace }}/{{ $pod.Labels.pod }}{{ end }}.
              {{- else if $isNow }} is past its threshold, so the kubelet can evict now.
              {{- else if $left }} is about to cause an eviction.
              {{- else }} was short, or about to be.{{ end }}
              {{- range printf "evictcast_filesystem_info{%s,filesystem=%q}" $node (reReplaceAll "[.].*" "" $at.signal) | query }}
              It is mounted at {{ .Labels.mountpoint }}.{{ end }}
              {{- if $isNow }}{{ if $evicted }} It is still short.{{ end }}
              {{- else if $left }} Time left: {{ $left | first | value | humanizeDuration }}.
              {{- else if printf "evictcast_signal_state{state='unknown',%s} == 1" $own | query }} It cannot be read now.
              {{- else }} It is not falling now, and this page clears if that lasts.{{ end }}
              {{- $bytes := eq $unit "bytes" }}
              {{- range printf "evictcast_forecast_fallen_%s{%s} > 0" $unit $own | query }}
              It fell {{ if $bytes }}{{ .Value | humanize1024 }}B{{ else }}{{ .Value | humanize }}{{ end }}
              {{- range printf "evictcast_forecast_falling_seconds{%s}" $own | query }} in {{ .Value | humanizeDuration }}{{ end }}
              {{- range printf "-60 * evictcast_forecast_rate_%s_per_second{%s}" $unit $own | query }}, at {{ if $bytes }}{{ .Value | humanize1024 }}B{{ else }}{{ .Value | humanize }}{{ end }} a minute{{ end }}
              {{- range printf "evictcast_forecast_headroom_%s{%s} >= 0" $unit $own | query }}, with {{ if $bytes }}{{ .Value | humanize1024 }}B{{ else }}{{ .Value | humanize }}{{ end }} left{{ end }}.{{ end }}
              {{- range printf "evictcast_pod_eviction_rank{%s} == 1" $own | query }}
              Next victim: {{ .Labels.namespace }}/{{ .Labels.pod }}.{{ end }}
              {{- range printf "evictcast_culprit_share_ratio{workload!='',%s}" $own | query }}
              Culprit: {{ .Labels.culprit }}.{{ end }}
              {{- range printf "evictcast_pod_ranking_age_seconds{%s} > 30" $node | query }}
              The kubelet last named pods {{ .Value | humanizeDuration }} ago.{{ end }}
              {{- $name := $at.node | reReplaceAll "[^A-Za-z0-9._:-]" "_" }}
              Run: kubectl evictcast {{ if and $evicted (not $left) }}why node/{{ $name }}{{ else }}relieve {{ $name }}{{ end }}
            runbook_url: docs/runbooks.md#evictionimminent

    - name: evictcast-tickets
      interval: 30s
      rules:
        # What is left above the nearest threshold as a share of capacity, or of an unwatched disk.
        - record: node_signal:evictcast_headroom:ratio
          expr: |
            min by (cluster, job, node, signal) (
              evictcast_threshold_headroom_bytes{signal!~"containerfs.*"}
              or evictcast_threshold_headroom_inodes{signal!~"containerfs.*"}
              or evictcast_threshold_headroom_pids
            ) / max by (cluster, job, node, signal) (
              evictcast_signal_capacity_bytes{signal!~"containerfs.*"} > 0
              or evictcast_signal_capacity_inodes{signal!~"containerfs.*"} > 0
              or evictcast_signal_capacity_pids > 0
            )
          labels:
            outcome: eviction
        - record: node_signal:evictcast_headroom:ratio
          expr: |
            min by (cluster, job, node, signal) (
              (
                evictcast_signal_available_bytes{signal=~"(node|image)fs.*"} / (evictcast_signal_capacity_bytes{signal=~"(node|image)fs.*"} > 0)
                or evictcast_signal_available_inodes{signal=~"(node|image)fs.*"} / (evictcast_signal_capacity_inodes{signal=~"(node|image)fs.*"} > 0)
              )
              and on (cluster, job, node, signal) evictcast_eviction_imminent{outcome="full"}
            )
          labels:
            outcome: full

        - record: node_signal:evictcast_kubelet_difference:ratio
          expr: |
            max by (cluster, job, node, signal) (
              evictcast_kubelet_difference_bytes{signal!~"containerfs.*"} / (evictcast_signal_capacity_bytes{signal!~"containerfs.*"} > 0)
              or evictcast_kubelet_difference_inodes{signal!~"containerfs.*"} / (evictcast_signal_capacity_inodes{signal!~"containerfs.*"} > 0)
              or evictcast_kubelet_difference_pids / (evictcast_signal_capacity_pids > 0)
            )

        - record: node:evictcast_one_disk:count
          expr: max by (cluster, job, node) (count by (cluster, job, node, device) (evictcast_filesystem_info{filesystem=~"nodefs|imagefs"}) == 2)

        # A `for` would only spend the notice. The ten minutes join the rounds of a container that keeps dying.
        - alert: PodLimitImminent
          expr: max by (cluster, job, node, namespace, pod, owner_kind, owner_name, limit, part) (max_over_time(evictcast_pod_limit_warning[10m])) == 1
          labels:
            severity: warning
          annotations:
            summary: >-
              {{ $labels.owner_kind }} {{ $labels.namespace }}/{{ $labels.owner_name }} is heading for its {{ if match "memory" $labels.limit }}memory{{ else }}storage{{ end }} limit, or has lately met it.
            description: >-
              {{ $labels.namespace }}/{{ $labels.pod }} may
              {{ if match "memory" $labels.limit }}be OOM-killed at its memory limit{{ else }}be evicted for its storage limit{{ end }}
              {{- with $labels.part }} ({{ . }}){{ end }}.
              {{- range printf "evictcast_pod_limit_seconds{cluster=%q,node=%q,namespace=%q,pod=%q,limit=%q,part=%q}" $labels.cluster $labels.node $labels.namespace $labels.pod $labels.limit $labels.part | query }}
              Time left: {{ .Value | humanizeDuration }}.{{ end }}
              Run: kubectl evictcast pods {{ printf "%s/%s" $labels.namespace $labels.pod | reReplaceAll "[^a-z0-9./-]" "_" }}
            runbook_url: docs/runbooks.md#podlimitimminent

        # A page for memory that began in the last half hour covers the next two alerts.
        - record: node:evictcast_memory_page_is_new:count
          expr: |
            count by (cluster, job, node) (
              max_over_time(node_signal:evictcast_imminent:last5m{condition="MemoryPressure"}[10m])
              unless node_signal:evictcast_imminent:last5m{condition="MemoryPressure"} offset 30m
            )

        - alert: NodeOutOfMemory
          expr: |
            sum by (cluster, job, node) (increase(evictcast_oom_kills_total{scope=~"node|kubepods"}[10m])) > 0
            unless on (cluster, job, node) node:evictcast_memory_page_is_new:count
          labels:
            severity: warning
          annotations:
            summary: The OOM killer struck before the kubelet could evict.
            description: >-
              {{ $labels.node }} ran out of memory for its pods.
              {{- range printf "topk(1, evictcast_pod_death_timestamp_seconds{cause='oom-node',cluster=%q,node=%q})" $labels.cluster $labels.node | query }}
              Killed: {{ .Labels.namespace }}/{{ .Labels.pod }}.{{ with .Labels.culprit }} Culprit: {{ . }}.{{ end }}{{ end }}
            runbook_url: docs/runbooks.md#nodeoutofmemory

        - alert: NodeThrashing
          expr: |
            max by (cluster, job, node) (evictcast_thrashing) == 1
            unless on (cluster, job, node) node:evictcast_memory_page_is_new:count
          labels:
            severity: warning
          annotations:
            summary: A node stalls for memory, and may go NotReady before it evicts anything.
            description: The kubelet or the runtime on {{ $labels.node }} stalls for memory.
            runbook_url: docs/runbooks.md#nodethrashing

        - alert: EvictionFinding
          expr: max by (cluster, job, node, id, severity) (evictcast_finding{severity="critical"})
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: A node's eviction is set up wrongly.
            description: >-
              {{ $labels.node }} has the {{ $labels.severity }} finding {{ $labels.id }}.
              See docs/findings.md#{{ $labels.id }}
            runbook_url: docs/runbooks.md#evictionfinding

        - alert: EvictcastBlind
          expr: |
            max by (cluster, job, node) (
              up{job="evictcast"} == 0
              or evictcast_signal_state{state="unknown"} == 1
              or evictcast_reader_up{reader=~"settings|pods|summary"} == 0
            )
            or absent(up{job="evictcast"})
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: Evictions may come with no warning, since an agent is down or cannot read its node.
            description: >-
              {{ with $labels.node }}The agent on {{ . }} does not answer, or cannot read a signal, the kubelet's settings or its pods.
              {{- else }}No target has job="evictcast", so no node is watched.{{ end }}
              Run: kubectl evictcast doctor --agents
            runbook_url: docs/runbooks.md#evictcastblind

    # Kubernetes never removes a taint by itself. Without our controller, one that `relieve` had
        # to leave would keep the node empty for good. The series is kube-state-metrics'.
        - alert: ReliefTaintLeft
          expr: max by (cluster, node, value) (kube_node_spec_taint{key="evictcast/pressure"})
          for: 45m
          labels:
            severity: warning
          annotations:
            summary: A node takes no new pods, since nothing has removed our taint.
            description: >-
              The taint evictcast/pressure on {{ $labels.node }} has expired.
              Run: kubectl evictcast relieve {{ $labels.node | reReplaceAll "[^A-Za-z0-9._:-]" "_" }} --undo
            runbook_url: docs/runbooks.md#relieftaintleft

    # The fleet dashboard's graphs read only these, so they cost the same for any number of nodes.
    - name: evictcast-dashboards
      interval: 30s
      rules:
        - record: cluster_condition:evictcast_nodes_imminent:count
          expr: sum by (cluster, job) (max by (cluster, job, node) (evictcast_eviction_imminent{signal=~".*[mM]emory.*"}))
          labels:
            condition: MemoryPressure
        - record: cluster_condition:evictcast_nodes_imminent:count
          expr: sum by (cluster, job) (max by (cluster, job, node) (evictcast_eviction_imminent{signal=~".*fs[.].*"}))
          labels:
            condition: DiskPressure
        - record: cluster_condition:evictcast_nodes_imminent:count
          expr: sum by (cluster, job) (max by (cluster, job, node) (evictcast_eviction_imminent{signal="pid.available"}))
          labels:
            condition: PIDPressure
        - record: node:evictcast_pool:info
          # A node whose agent is down keeps the pool that it had, so that a filter does not hide it.
          expr: |-
            group by (cluster, job, node, pool) (up{job="evictcast",pool!=""})
            or on (cluster, job, node) group by (cluster, job, node, pool) (evictcast_pool_info)
            or on (cluster, job, node) (node:evictcast_pool:info and on (cluster, job, node) up{job="evictcast"})
            or on (cluster, job, node) label_replace(group by (cluster, job, node) (up{job="evictcast"}), "pool", "none", "", "")
        - record: pool_condition:evictcast_nodes_imminent:count
          expr: |-
            sum by (cluster, job, pool, condition) (
              max by (cluster, job, node, condition) (
                label_replace(evictcast_eviction_imminent{signal=~".*[mM]emory.*"}, "condition", "MemoryPressure", "", "")
                or label_replace(evictcast_eviction_imminent{signal=~".*fs[.].*"}, "condition", "DiskPressure", "", "")
                or label_replace(evictcast_eviction_imminent{signal="pid.available"}, "condition", "PIDPressure", "", "")
              )
              * on (cluster, job, node) group_left (pool) topk by (cluster, job, node) (1, node:evictcast_pool:info)
            )
        - record: pool_condition:evictcast_node_condition:sum
          expr: |-
            sum by (cluster, job, pool, condition, status) (
              evictcast_node_condition{status=~"true|unknown"}
              * on (cluster, job, node) group_left (pool) topk by (cluster, job, node) (1, node:evictcast_pool:info)
            )
        - record: pool_signal:evictcast_headroom:min_ratio
          expr: |-
            min by (cluster, job, pool, signal) (
              node_signal:evictcast_headroom:ratio
              * on (cluster, job, node) group_left (pool) topk by (cluster, job, node) (1, node:evictcast_pool:info)
            )
        - record: cluster_condition:evictcast_node_condition:sum
          expr: sum by (cluster, job, condition, status) (pool_condition:evictcast_node_condition:sum)
        - record: cluster_signal:evictcast_headroom:min_ratio
          expr: min by (cluster, job, signal) (pool_signal:evictcast_headroom:min_ratio)
