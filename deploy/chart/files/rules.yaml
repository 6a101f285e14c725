# evictcast's recording rules, and the alerts that need a person. docs/alerts.md explains them, and
# evictcast-extra.rules.yaml has more.
#
# Every series needs job="evictcast" and a `node` label, as scrape.yaml gives them. `cluster` is
# optional. The containerfs signals only repeat nodefs or imagefs, so most rules leave them out.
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

      # The workload that is the cause of each, where the agent knows of one.
      - record: node_signal_workload:evictcast_culprit:last5m
        expr: |
          max by (cluster, job, node, signal, namespace, owner_kind, owner_name) (
            last_over_time(evictcast_culprit_share_ratio{owner_kind!=""}[5m])
          )
          and on (cluster, job, node, signal) node_signal:evictcast_imminent:last5m

      # A workload is one incident, however many nodes it runs on. The node that paged first stands
      # for the others until they are all well, so this rule reads its own last result.
      - record: workload:evictcast_culprit:first_node
        expr: |
          (
            workload:evictcast_culprit:first_node
            and on (cluster, job, namespace, owner_kind, owner_name) node_signal_workload:evictcast_culprit:last5m
          )
          or on (cluster, job, namespace, owner_kind, owner_name)
          topk by (cluster, job, namespace, owner_kind, owner_name) (1, node_signal_workload:evictcast_culprit:last5m)

      # The pages: those with no known culprit, the first of each culprit, and those that have begun.
      - record: node_signal:evictcast_page:firing
        expr: |
          (node_signal:evictcast_imminent:last5m unless on (cluster, job, node, signal) node_signal_workload:evictcast_culprit:last5m)
          or (node_signal:evictcast_imminent:last5m and on (cluster, job, node, signal) workload:evictcast_culprit:first_node)
          or (
            node_signal:evictcast_page:firing
            and on (cluster, job, node, signal) (node_signal:evictcast_imminent:last5m or workload:evictcast_culprit:first_node)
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
            {{ $value }} nodes are at or near {{ $labels.condition }}, and no one workload is known to be the cause.
          description: >-
            {{ $value }} nodes at once were at or near {{ $labels.condition }} in the last 15 minutes.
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
          summary: >-
            {{ $labels.node }}
            {{- $own := printf "cluster=%q,node=%q,signal=%q" $labels.cluster $labels.node $labels.signal }}
            {{- $fills := eq $labels.outcome "full" }}
            {{- range printf "evictcast_forecast_seconds{estimate='expected',%s}" $own | query }}
            {{- if gt .Value 0.0 }} will {{ if $fills }}fill its disk{{ else }}start to evict pods{{ end }} in about {{ .Value | humanizeDuration }}
            {{- else if $fills }} has filled its disk
            {{- else }} can evict pods now{{ end }}
            {{- else }} was short, or about to be{{ end }} ({{ $labels.signal }}).
            {{- range printf "topk(1, evictcast_culprit_share_ratio{%s}) or on () topk(1, workload:evictcast_culprit:first_node{%[1]s})" $own | query }}
            {{- if .Labels.owner_kind }} The cause is {{ .Labels.owner_kind }} {{ .Labels.namespace }}/{{ .Labels.owner_name }}
            {{- range printf "count(count by (node) (node_signal_workload:evictcast_culprit:last5m{cluster=%q,node!=%q,namespace=%q,owner_kind=%q,owner_name=%q}))" $labels.cluster $labels.node .Labels.namespace .Labels.owner_kind .Labels.owner_name | query }}, also on {{ .Value }} other node{{ if gt .Value 1.0 }}s{{ end }}{{ end }}.
            {{- else }} The cause is use outside the pods.{{ end }}
            {{- else }} No one workload is known to be the cause.{{ end }}
            {{- range printf "evictcast_pods_before_culprit{%s}" $own | query }}
            {{- if eq .Value 0.0 }} No other pod would be evicted before it.
            {{- else }} The kubelet would evict {{ .Value }} pod{{ if gt .Value 1.0 }}s{{ end }} before it
            {{- range $n, $pod := printf "sort(evictcast_pod_before_culprit_rank{%s} <= 5)" $own | query }}{{ if $n }},{{ else }}:{{ end }} {{ $pod.Labels.namespace }}/{{ $pod.Labels.pod }}{{ end }}
            {{- if gt .Value 5.0 }} and more{{ end }}.{{ end }}{{ end }}
            {{- with printf "sort(evictcast_pod_before_culprit_rank{budget='covered',%s})" $own | query }}
            It would ignore the disruption budget of{{ range $n, $pod := . }}{{ if $n }},{{ end }} {{ $pod.Labels.namespace }}/{{ $pod.Labels.pod }}{{ end }}.{{ end }}
            {{- if printf "evictcast_pod_before_culprit_rank{budget='unknown',%s}" $own | query }}
            Their disruption budgets could not all be read.{{ end }}
          description: >-
            {{ $labels.signal }} on {{ $labels.node }}
            {{- $node := printf "cluster=%q,node=%q" $labels.cluster $labels.node }}
            {{- $own := printf "%s,signal=%q" $node $labels.signal }}
            {{- $unit := "bytes" }}{{ if match "inodes" $labels.signal }}{{ $unit = "inodes" }}{{ else if match "^pid" $labels.signal }}{{ $unit = "pids" }}{{ end }}
            {{- $resource := $unit }}{{ if match "[mM]emory" $labels.signal }}{{ $resource = "memory" }}{{ else if eq $unit "bytes" }}{{ $resource = "ephemeral-storage" }}{{ end }}
            {{- $kin := printf "%s|.*[mM]emory.*|" $labels.signal }}{{ if printf "node:evictcast_one_disk:count{%s}" $node | query }}{{ $kin = ".*" }}{{ end }}
            {{- $evicted := printf "sort_desc(topk(3, evictcast_pod_death_timestamp_seconds{%s,cause='node-pressure',resource=%q,signal=~%q}))" $node $resource $kin | query }}
            {{- $left := printf "evictcast_forecast_seconds{estimate='expected',%s}" $own | query }}
            {{- $isNow := false }}{{ range $left }}{{ $isNow = le .Value 0.0 }}{{ end }}
            {{- if eq $labels.outcome "full" }}
            {{- if $isNow }} has run out{{ else if $left }} is about to run out{{ else }} was running out{{ end }}, and no threshold guards it.
            {{- else if $evicted }} has caused an eviction. Evicted:
            {{- range $n, $pod := $evicted }}{{ if $n }},{{ end }} {{ $pod.Labels.namespace }}/{{ $pod.Labels.pod }}{{ end }}.
            {{- else if $isNow }} is past its threshold, so the kubelet can evict now.
            {{- else if $left }} is about to cause an eviction.
            {{- else }} was short, or about to be.{{ end }}
            {{- range printf "evictcast_filesystem_info{%s,filesystem=%q}" $node (reReplaceAll "[.].*" "" $labels.signal) | query }}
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
            {{- range printf "evictcast_culprit_share_ratio{owner_kind!='',%s}" $own | query }}
            Culprit: {{ .Labels.culprit }}.{{ end }}
            {{- range printf "evictcast_pod_ranking_age_seconds{%s} > 30" $node | query }}
            The kubelet last named pods {{ .Value | humanizeDuration }} ago.{{ end }}
            {{- $name := $labels.node | reReplaceAll "[^A-Za-z0-9._:-]" "_" }}
            Run: kubectl evictcast {{ if and $evicted (not $left) }}why node/{{ $name }}{{ else }}pods --node {{ $name }} --signal {{ $labels.signal }}{{ end }}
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

      # The agent holds the warning for five minutes, and a `for` would only spend the notice.
      - alert: PodLimitImminent
        expr: max by (cluster, job, node, namespace, pod, owner_kind, owner_name, limit, part) (evictcast_pod_limit_warning) == 1
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.owner_kind }} {{ $labels.namespace }}/{{ $labels.owner_name }} is about to meet a limit of its own.
          description: >-
            {{ $labels.namespace }}/{{ $labels.pod }} is about to
            {{ if match "memory" $labels.limit }}be OOM-killed at its memory limit{{ else }}be evicted for its storage limit{{ end }}
            {{- with $labels.part }} ({{ . }}){{ end }}.
            {{- range printf "evictcast_pod_limit_seconds{cluster=%q,node=%q,namespace=%q,pod=%q,limit=%q,part=%q}" $labels.cluster $labels.node $labels.namespace $labels.pod $labels.limit $labels.part | query }}
            Time left: {{ .Value | humanizeDuration }}.{{ end }}
          runbook_url: docs/runbooks.md#podlimitimminent

      # A node that has paged for its memory needs no ticket too.
      - alert: NodeOutOfMemory
        expr: |
          sum by (cluster, job, node) (increase(evictcast_oom_kills_total{scope=~"node|kubepods"}[10m])) > 0
          unless on (cluster, job, node) max_over_time(node_signal:evictcast_imminent:last5m{condition="MemoryPressure"}[10m])
        labels:
          severity: warning
        annotations:
          summary: The OOM killer struck before the kubelet could evict.
          description: >-
            {{ $labels.node }} ran out of memory for its pods.
            {{- range printf "topk(1, evictcast_pod_death_timestamp_seconds{cause='oom-node',cluster=%q,node=%q})" $labels.cluster $labels.node | query }}
            Killed: {{ .Labels.namespace }}/{{ .Labels.pod }}.{{ with .Labels.culprit }} Culprit: {{ . }}.{{ end }}{{ end }}
          runbook_url: docs/runbooks.md#nodeoutofmemory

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
            or evictcast_reader_up{reader="settings"} == 0
          )
          or absent(up{job="evictcast"})
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Evictions may come with no warning, since an agent is down or cannot read its node.
          description: >-
            {{ with $labels.node }}The agent on {{ . }} does not answer, or cannot read a signal or the kubelet's settings.
            {{- else }}No target has job="evictcast", so no node is watched.{{ end }}
            Run: kubectl evictcast doctor --agents
          runbook_url: docs/runbooks.md#evictcastblind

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
      - record: cluster_condition:evictcast_node_condition:sum
        expr: sum by (cluster, job, condition, status) (evictcast_node_condition{status=~"true|unknown"})
      - record: cluster_signal:evictcast_headroom:min_ratio
        expr: min by (cluster, job, signal) (node_signal:evictcast_headroom:ratio)
