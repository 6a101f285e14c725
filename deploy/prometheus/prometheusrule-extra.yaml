# Made from evictcast-extra.rules.yaml by `INSTA_UPDATE=always cargo test --test monitoring prometheusrule`.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: evictcast-extra
  labels:
    app.kubernetes.io/name: evictcast
spec:
  groups:
    - name: evictcast-extra
      interval: 30s
      rules:
        # The nodes that another node's page stands for. They have no alert that could inhibit these.
        - record: node:evictcast_page_folded:count
          expr: count by (cluster, job, node) (node_signal:evictcast_imminent:last5m unless on (cluster, job, node, signal) node_signal:evictcast_page:firing)

        - alert: EvictionIncident
          expr: cluster_condition:evictcast_nodes_imminent:count > 0
          labels:
            severity: info
          annotations:
            summary: Nodes are at or near an eviction.
            description: >-
              Nodes at or near {{ $labels.condition }}: {{ $value }}.
              {{- $kin := $labels.condition | reReplaceAll "Pressure" "" | reReplaceAll "Disk" "fs" | printf "(?i).*%s.*" }}
              {{- range printf "bottomk(1, evictcast_forecast_seconds{estimate='expected',cluster=%q,signal=~%q} and on (node, signal) evictcast_eviction_imminent{cluster=%[1]q} == 1)" $labels.cluster $kin | query }}
              The soonest is {{ .Labels.signal }} on {{ .Labels.node }}. Time left: {{ .Value | humanizeDuration }}.
              {{- range printf "evictcast_pod_eviction_rank{cluster=%q,node=%q,signal=%q} == 1" $labels.cluster .Labels.node .Labels.signal | query }}
              Next victim: {{ .Labels.namespace }}/{{ .Labels.pod }}.{{ end }}
              Run: kubectl evictcast relieve {{ .Labels.node | reReplaceAll "[^A-Za-z0-9._:-]" "_" }}
              {{- else }} Run: kubectl evictcast nodes{{ end }}
            runbook_url: docs/runbooks.md#evictionincident

        # The half hour bridges a burst or a clean-up that hides the fall, which would restart the `for`.
        - record: node_signal:evictcast_forecast_seconds:last30m
          expr: last_over_time(evictcast_forecast_seconds{estimate="expected",signal!~"containerfs.*"}[30m])

        - alert: EvictionForecast
          expr: |
            node_signal:evictcast_forecast_seconds:last30m < 48 * 3600 unless (
              node_signal:evictcast_forecast_seconds:last30m{signal=~".*fs[.].*"} and on (cluster, job, node) node:evictcast_one_disk:count
              unless bottomk by (cluster, job, node) (1, node_signal:evictcast_forecast_seconds:last30m{signal=~".*fs.available"})
              unless bottomk by (cluster, job, node) (1, node_signal:evictcast_forecast_seconds:last30m{signal=~".*fs.inodesFree"})
            )
          for: 2h
          labels:
            severity: warning
            condition: &condition >-
              {{ if match "[mM]emory" $labels.signal }}Memory{{ else if match "^pid" $labels.signal }}PID{{ else }}Disk{{ end }}Pressure
          annotations:
            summary: A slow fall leads to an eviction or a full disk within two days.
            description: >-
              {{ $labels.signal }} on {{ $labels.node }} has been falling for hours, and
              {{ if eq $labels.outcome "full" }}runs out{{ else }}causes an eviction{{ end }}
              in about {{ $value | humanizeDuration }}.
              {{- $own := printf "cluster=%q,node=%q,signal=%q" $labels.cluster $labels.node $labels.signal }}
              {{- $unit := "bytes" }}{{ if match "inodes" $labels.signal }}{{ $unit = "inodes" }}{{ else if match "^pid" $labels.signal }}{{ $unit = "pids" }}{{ end }}
              {{- $bytes := eq $unit "bytes" }}
              {{- range printf "evictcast_forecast_fallen_%s{%s} > 0" $unit $own | query }}
              It fell {{ if $bytes }}{{ .Value | humanize1024 }}B{{ else }}{{ .Value | humanize }}{{ end }}
              {{- range printf "evictcast_forecast_falling_seconds{%s}" $own | query }} in {{ .Value | humanizeDuration }}{{ end }}
              {{- range printf "-60 * evictcast_forecast_rate_%s_per_second{%s}" $unit $own | query }}, at {{ if $bytes }}{{ .Value | humanize1024 }}B{{ else }}{{ .Value | humanize }}{{ end }} a minute{{ end }}
              {{- range printf "evictcast_forecast_headroom_%s{%s} >= 0" $unit $own | query }}, with {{ if $bytes }}{{ .Value | humanize1024 }}B{{ else }}{{ .Value | humanize }}{{ end }} left{{ end }}.{{ end }}
            runbook_url: docs/runbooks.md#evictionforecast

        - alert: EvictionHeadroomLow
          expr: |
            node_signal:evictcast_headroom:ratio{outcome="eviction"} < 0.02 unless (
              node_signal:evictcast_headroom:ratio{outcome="eviction",signal=~".*fs[.].*"} and on (cluster, job, node) node:evictcast_one_disk:count
              unless bottomk by (cluster, job, node) (1, node_signal:evictcast_headroom:ratio{outcome="eviction",signal=~".*fs.available"})
              unless bottomk by (cluster, job, node) (1, node_signal:evictcast_headroom:ratio{outcome="eviction",signal=~".*fs.inodesFree"})
            )
            unless on (cluster, job, node) node:evictcast_page_folded:count
          for: 15m
          labels:
            severity: warning
            condition: *condition
          annotations:
            summary: A node stays so near a threshold that one burst would cause an eviction.
            description: >-
              {{ $labels.signal }} on {{ $labels.node }} has {{ $value | humanizePercentage }} of its
              capacity left above its threshold.
              {{- range printf "evictcast_forecast_seconds{estimate='expected',cluster=%q,node=%q,signal=%q}" $labels.cluster $labels.node $labels.signal | query }}
              Time left: {{ .Value | humanizeDuration }}.{{ end }}
            runbook_url: docs/runbooks.md#evictionheadroomlow

        # By default the kubelet would have begun to evict at 15%.
        - alert: UnwatchedDiskFilling
          expr: |
            node_signal:evictcast_headroom:ratio{outcome="full"} < 0.15 unless (
              node_signal:evictcast_headroom:ratio{outcome="full",signal=~".*fs[.].*"} and on (cluster, job, node) node:evictcast_one_disk:count
              unless bottomk by (cluster, job, node) (1, node_signal:evictcast_headroom:ratio{outcome="full",signal=~".*fs.available"})
              unless bottomk by (cluster, job, node) (1, node_signal:evictcast_headroom:ratio{outcome="full",signal=~".*fs.inodesFree"})
            )
          for: 5m
          labels:
            severity: warning
            condition: DiskPressure
          annotations:
            summary: A disk that no threshold guards is nearly full.
            description: >-
              {{ $labels.signal }} on {{ $labels.node }} is down to {{ $value | humanizePercentage }},
              and the kubelet will not evict to save it.
              {{- range printf "evictcast_filesystem_info{cluster=%q,node=%q,filesystem=%q}" $labels.cluster $labels.node (reReplaceAll "[.].*" "" $labels.signal) | query }}
              It is mounted at {{ .Labels.mountpoint }}.{{ end }}
              {{- range printf "evictcast_forecast_seconds{estimate='expected',cluster=%q,node=%q,signal=%q}" $labels.cluster $labels.node $labels.signal | query }}
              Time left: {{ .Value | humanizeDuration }}.{{ end }}
            runbook_url: docs/runbooks.md#unwatcheddiskfilling

        - record: node_signal:evictcast_grace_left_seconds:min
          expr: min by (cluster, job, node, signal) (evictcast_threshold_grace_left_seconds{signal!~"containerfs.*"}) > 0

        - alert: EvictionGracePeriodRunning
          expr: |
            node_signal:evictcast_grace_left_seconds:min unless (
              node_signal:evictcast_grace_left_seconds:min{signal=~".*fs[.].*"} and on (cluster, job, node) node:evictcast_one_disk:count
              unless bottomk by (cluster, job, node) (1, node_signal:evictcast_grace_left_seconds:min{signal=~".*fs.available"})
              unless bottomk by (cluster, job, node) (1, node_signal:evictcast_grace_left_seconds:min{signal=~".*fs.inodesFree"})
            )
            unless on (cluster, job, node) node:evictcast_page_folded:count
          labels:
            severity: warning
            condition: *condition
          annotations:
            summary: A soft threshold is met, and the kubelet evicts when its grace period ends.
            description: >-
              {{ $labels.signal }} on {{ $labels.node }} is below its soft threshold.
              Time left: {{ $value | humanizeDuration }}.
              {{- range printf "evictcast_pod_eviction_rank{cluster=%q,node=%q,signal=%q} == 1" $labels.cluster $labels.node $labels.signal | query }}
              Next victim: {{ .Labels.namespace }}/{{ .Labels.pod }}.{{ end }}
            runbook_url: docs/runbooks.md#evictiongraceperiodrunning

        - alert: EvictionPressure
          expr: |
            max by (cluster, job, node, condition) (evictcast_node_condition{status="true"}) == 1
            unless on (cluster, job, node) node:evictcast_page_folded:count
          for: 2m
          labels:
            severity: warning
          annotations:
            summary: A node is under pressure, and turns new pods away.
            description: >-
              {{ $labels.node }} has {{ $labels.condition }}.
              {{- $kin := $labels.condition | reReplaceAll "Pressure" "" | reReplaceAll "Disk" "fs" | printf "(?i).*%s.*" }}
              {{- range printf "evictcast_threshold_met{cluster=%q,node=%q,signal=~%q,signal!~'containerfs.*'} == 1" $labels.cluster $labels.node $kin | query | sortByLabel "signal" }}
              {{ .Labels.signal }} is below its {{ .Labels.kind }} threshold.{{ end }}
              {{- range printf "evictcast_node_condition_clears_in_seconds{cluster=%q,node=%q,condition=%q}" $labels.cluster $labels.node $labels.condition | query }}
              It can clear in {{ .Value | humanizeDuration }} at the soonest.{{ end }}
            runbook_url: docs/runbooks.md#evictionpressure

        - alert: PodsStuckTerminating
          expr: max by (cluster, job, node) (evictcast_pods_stuck_longest_seconds) > 600
          labels:
            severity: warning
          annotations:
            summary: Deleted pods will not go away.
            description: >-
              A pod on {{ $labels.node }} is {{ $value | humanizeDuration }} past its deletion deadline.
              {{- range printf "evictcast_pods_blocked{state='found',cluster=%q,node=%q} > 0" $labels.cluster $labels.node | query | sortByLabel "blocker" }}
              Blocked by {{ .Labels.blocker }}: {{ .Value }}.{{ end }}
            runbook_url: docs/runbooks.md#podsstuckterminating

        - alert: EvictionFinding
          expr: max by (cluster, job, node, id, severity) (evictcast_finding{severity="warning"})
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: A node's eviction is set up wrongly.
            description: >-
              {{ $labels.node }} has the {{ $labels.severity }} finding {{ $labels.id }}.
              See docs/findings.md#{{ $labels.id }}
            runbook_url: docs/runbooks.md#evictionfinding

        - alert: EvictionSignalUnknown
          expr: max by (cluster, job, node, signal) (evictcast_signal_state{state="unknown"}) == 1
          for: 10m
          labels:
            severity: warning
          annotations:
            summary: A signal cannot be read, so its evictions come with no warning.
            description: The agent on {{ $labels.node }} cannot read {{ $labels.signal }}.
            runbook_url: docs/runbooks.md#evictionsignalunknown

        - alert: EvictcastCannotReadKubelet
          expr: min by (cluster, job, node, reader) (evictcast_reader_up{reader=~"settings|configz|pods|summary"}) == 0
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: An agent lacks the kubelet's settings or its pods.
            description: The reader {{ $labels.reader }} fails on {{ $labels.node }}.
            runbook_url: docs/runbooks.md#evictcastcannotreadkubelet

        # Load moves between the two readings, so single figures differ either way. An error does not
        # average out, and the `for` outlasts the mark that one outlier leaves on the average.
        - alert: EvictcastDisagreesWithKubelet
          expr: abs(avg_over_time(node_signal:evictcast_kubelet_difference:ratio[10m])) > 0.005
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: An agent measures something else than its kubelet does.
            description: >-
              {{ $labels.signal }} on {{ $labels.node }} differs from the kubelet's figure by
              {{ $value | humanizePercentage }} of its capacity.
            runbook_url: docs/runbooks.md#evictcastdisagreeswithkubelet

        - alert: EvictcastAgentDown
          expr: max by (cluster, job, node) (up{job="evictcast"}) == 0
          for: 10m
          labels:
            severity: warning
          annotations:
            summary: An agent does not answer, so its node's evictions come with no warning.
            description: Prometheus cannot scrape the agent on {{ $labels.node }}.
            runbook_url: docs/runbooks.md#evictcastagentdown

        - alert: EvictcastAbsent
          expr: absent(up{job="evictcast"})
          for: 10m
          labels:
            severity: warning
          annotations:
            summary: Prometheus knows of no agent.
            description: No target has job="evictcast", so no node is watched.
            runbook_url: docs/runbooks.md#evictcastabsent

    # This reads an hour of every node's conditions, so it runs less often.
    - name: evictcast-flapping
      interval: 2m
      rules:
        - alert: EvictionPressureFlapping
          expr: sum by (cluster, job, node, condition) (changes(evictcast_node_condition{status="true"}[1h])) >= 5
          labels:
            severity: warning
          annotations:
            summary: A node's pressure comes and goes.
            description: >-
              {{ $labels.condition }} on {{ $labels.node }} changed {{ $value }} times in the last hour.
              {{- $kin := $labels.condition | reReplaceAll "Pressure" "" | reReplaceAll "Disk" "fs" | printf "(?i).*%s.*" }}
              {{- range printf "max by (signal) (max_over_time(evictcast_threshold_met{cluster=%q,node=%q,signal=~%q,signal!~'containerfs.*'}[1h])) == 1" $labels.cluster $labels.node $kin | query | sortByLabel "signal" }}
              {{ .Labels.signal }} crossed a threshold.{{ end }}
            runbook_url: docs/runbooks.md#evictionpressureflapping
