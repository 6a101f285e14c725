# promtool test rules tests/monitoring/alerts.test.yaml
#
# An alert must fire exactly as listed, so the other nodes of each case must stay quiet.
rule_files: [../../deploy/prometheus/evictcast.rules.yaml, ../../deploy/prometheus/evictcast-extra.rules.yaml, ../../deploy/prometheus/evictcast-controller.rules.yaml]
evaluation_interval: 1m
group_eval_order: [evictcast-pages, evictcast-tickets, evictcast-dashboards, evictcast-extra, evictcast-flapping, evictcast-controller]
tests:
  - name: the page names node, signal, time left, victim and cause, from its own cluster only
    interval: 1m
    input_series:
      - {series: 'evictcast_eviction_imminent{cluster="eu",node="a",signal="memory.available",outcome="eviction"}', values: 0 1 1 0}
      - {series: 'evictcast_forecast_seconds{cluster="eu",node="a",signal="memory.available",outcome="eviction",estimate="expected"}', values: 9000 840 stale}
      - {series: 'evictcast_forecast_seconds{cluster="eu",node="a",signal="memory.available",outcome="eviction",estimate="earliest"}', values: 8000 540 stale}
      - {series: 'evictcast_pod_eviction_rank{cluster="eu",node="a",signal="memory.available",namespace="shop",pod="cart"}', values: 1 1 stale}
      - {series: 'evictcast_pod_eviction_rank{cluster="eu",node="a",signal="memory.available",namespace="shop",pod="web"}', values: 2x3}
      - {series: 'evictcast_culprit_share_ratio{cluster="eu",node="a",signal="memory.available",culprit="batch/etl-1",workload="Deployment batch/etl"}', values: 1 1 1 stale}
      - {series: 'evictcast_pods_before_culprit{cluster="eu",node="a",signal="memory.available"}', values: 2 2 stale}
      - {series: 'evictcast_pod_before_culprit_rank{cluster="eu",node="a",signal="memory.available",namespace="shop",pod="web",budget="covered"}', values: 2 2 stale}
      - {series: 'evictcast_pod_before_culprit_rank{cluster="eu",node="a",signal="memory.available",namespace="shop",pod="cart",budget="none"}', values: 1 1 stale}
      - {series: 'evictcast_eviction_imminent{cluster="us",node="a",signal="memory.available",outcome="eviction"}', values: 0x3}
      - {series: 'evictcast_forecast_seconds{cluster="us",node="a",signal="memory.available",outcome="eviction",estimate="expected"}', values: 5x3}
      - {series: 'evictcast_pod_eviction_rank{cluster="us",node="a",signal="memory.available",namespace="other",pod="other"}', values: 1x3}
    alert_rule_test:
      - {alertname: EvictionImminent, eval_time: 0m}
      - {alertname: EvictionIncident, eval_time: 0m}
      - alertname: EvictionImminent
        eval_time: 1m
        exp_alerts:
          - exp_labels: &page {workload: Deployment batch/etl, severity: critical, cluster: eu, node: a, signal: memory.available, outcome: eviction, condition: MemoryPressure}
            exp_annotations:
              summary: 'a will start to evict pods in about 14 minutes (memory.available). The cause is Deployment batch/etl. The kubelet would first evict shop/cart, shop/web. The kubelet would ignore the disruption budget of shop/web.'
              description: "memory.available on a is about to cause an eviction. Time left: 14m 0s. Next victim: shop/cart. Culprit: batch/etl-1. Run: kubectl evictcast relieve a"
              runbook_url: docs/runbooks.md#evictionimminent
      - alertname: EvictionIncident
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: info, cluster: eu, condition: MemoryPressure}
            exp_annotations:
              summary: Nodes are at or near an eviction.
              description: "Nodes at or near MemoryPressure: 1. The soonest is memory.available on a. Time left: 14m 0s. Next victim: shop/cart. Run: kubectl evictcast relieve a"
              runbook_url: docs/runbooks.md#evictionincident
      - alertname: EvictionImminent
        eval_time: 2m
        exp_alerts:
          - exp_labels: *page
            exp_annotations:
              summary: 'a was short, or about to be (memory.available). The cause is Deployment batch/etl.'
              description: "memory.available on a was short, or about to be. It is not falling now, and this page clears if that lasts. Culprit: batch/etl-1. Run: kubectl evictcast relieve a"
              runbook_url: docs/runbooks.md#evictionimminent
      - {alertname: EvictionImminent, eval_time: 3m}
      - {alertname: EvictionIncident, eval_time: 3m}

  - name: after an eviction the page names who went, and says how old its other names are
    interval: 1m
    input_series:
      - {series: 'evictcast_eviction_imminent{node="a",signal="memory.available",outcome="eviction"}', values: 0x59 1 1 1}
      - {series: 'evictcast_forecast_seconds{node="a",signal="memory.available",outcome="eviction",estimate="expected"}', values: _x60 0 0 stale}
      - {series: 'evictcast_pod_death_timestamp_seconds{node="a",cause="node-pressure",resource="memory",namespace="shop",pod="cart"}', values: _x60 3590x2}
      - {series: 'evictcast_pod_death_timestamp_seconds{node="a",cause="node-pressure",resource="memory",namespace="shop",pod="web"}', values: _x62 3700}
      - {series: 'evictcast_pod_death_timestamp_seconds{node="a",cause="node-pressure",resource="pids",namespace="shop",pod="fork"}', values: _x60 3595x2}
      - {series: 'evictcast_pod_death_timestamp_seconds{node="a",cause="oom-limit",resource="memory",namespace="shop",pod="db"}', values: _x60 3595x2}
      - {series: 'evictcast_pod_eviction_rank{node="a",signal="memory.available",namespace="shop",pod="web"}', values: _x60 1 1 stale}
      - {series: 'evictcast_pod_ranking_age_seconds{node="a"}', values: _x61 75 5}
      - {series: 'evictcast_pod_death_timestamp_seconds{node="a",cause="node-pressure",resource="memory",namespace="shop",pod="of-an-earlier-incident"}', values: _x50 3000x12}
    alert_rule_test:
      - {alertname: EvictionImminent, eval_time: 60m}
      - alertname: EvictionImminent
        eval_time: 61m
        exp_alerts:
          - exp_labels: &evicting {severity: critical, node: a, signal: memory.available, outcome: eviction, condition: MemoryPressure}
            exp_annotations:
              summary: 'a can evict pods now (memory.available). No one workload is known to be the cause.'
              description: "memory.available on a has caused an eviction. Evicted: shop/cart. It is still short. Next victim: shop/web. The kubelet last named pods 1m 15s ago. Run: kubectl evictcast relieve a"
              runbook_url: docs/runbooks.md#evictionimminent
      - alertname: EvictionImminent
        eval_time: 62m
        exp_alerts:
          - exp_labels: *evicting
            exp_annotations:
              summary: 'a was short, or about to be (memory.available). No one workload is known to be the cause.'
              description: "memory.available on a has caused an eviction. Evicted: shop/web, shop/cart. It is not falling now, and this page clears if that lasts. Run: kubectl evictcast why node/a"
              runbook_url: docs/runbooks.md#evictionimminent

  - name: one workload is one page, which tells of its soonest node until all are well, and another workload is another
    interval: 1m
    input_series:
      - {series: 'cluster:evictcast_agents:count{}', values: 10x30}
      - {series: 'evictcast_eviction_imminent{node="a",signal="memory.available",outcome="eviction"}', values: 1x9 0x20}
      - {series: 'evictcast_culprit_share_ratio{node="a",signal="memory.available",culprit="shop/cart-a",workload="Deployment shop/cart"}', values: 1x9 stale}
      - {series: 'evictcast_eviction_imminent{node="b",signal="memory.available",outcome="eviction"}', values: 0x1 1x18 0x9}
      - {series: 'evictcast_culprit_share_ratio{node="b",signal="memory.available",culprit="shop/cart-b",workload="Deployment shop/cart"}', values: _x2 1x18 stale}
      - {series: 'evictcast_forecast_seconds{node="b",signal="memory.available",estimate="expected"}', values: _x2 40x18 stale}
      - {series: 'evictcast_eviction_imminent{node="c",signal="memory.available",outcome="eviction"}', values: 0x1 1x18 0x9}
      - {series: 'evictcast_culprit_share_ratio{node="c",signal="memory.available",culprit="shop/cart-c",workload="Deployment shop/cart"}', values: _x2 1x18 stale}
      - {series: 'evictcast_eviction_imminent{node="d",signal="memory.available",outcome="eviction"}', values: 0x3 1x2 0x23}
      - {series: 'evictcast_culprit_share_ratio{node="d",signal="memory.available",culprit="shop/web-d",workload="Deployment shop/web"}', values: _x4 1x2 stale}
      - {series: 'evictcast_node_condition{node="b",condition="MemoryPressure",status="true"}', values: _x2 1x18 0x9}
    promql_expr_test:
      - expr: count by (node, workload) (ALERTS{alertname=~"EvictionImminent|EvictionWave"})
        eval_time: 3m
        exp_samples: [{labels: '{node="a",workload="Deployment shop/cart"}', value: 1}]
      - expr: count by (node, workload) (ALERTS{alertname=~"EvictionImminent|EvictionWave"})
        eval_time: 5m
        exp_samples: [{labels: '{node="a",workload="Deployment shop/cart"}', value: 1}, {labels: '{node="d",workload="Deployment shop/web"}', value: 1}]
      - expr: count by (node, workload) (ALERTS{alertname=~"EvictionImminent|EvictionWave"})
        eval_time: 19m
        exp_samples: [{labels: '{node="a",workload="Deployment shop/cart"}', value: 1}]
      - expr: count by (node, workload) (ALERTS{alertname=~"EvictionImminent|EvictionWave"})
        eval_time: 22m
        exp_samples: []
    alert_rule_test:
      - {alertname: EvictionPressure, eval_time: 10m}
      - alertname: EvictionImminent
        eval_time: 19m
        exp_alerts:
          - exp_labels: {workload: Deployment shop/cart, severity: critical, node: a, signal: memory.available, outcome: eviction, condition: MemoryPressure}
            exp_annotations:
              summary: b will start to evict pods in about 40 seconds (memory.available). The cause is Deployment shop/cart, also on 1 other node.
              description: 'memory.available on b is about to cause an eviction. Time left: 40s. Culprit: shop/cart-b. Run: kubectl evictcast relieve b'
              runbook_url: docs/runbooks.md#evictionimminent

  - name: a page outlasts a few failed scrapes
    interval: 1m
    input_series:
      - {series: 'evictcast_eviction_imminent{node="a",signal="memory.available",outcome="eviction"}', values: 1 1 stale _ _ 1x5}
      - {series: 'evictcast_culprit_share_ratio{node="a",signal="memory.available",culprit="shop/cart-a",workload="Deployment shop/cart"}', values: 1 1 stale _ _ 1x5}
    promql_expr_test:
      - expr: count by (node, workload) (ALERTS{alertname=~"EvictionImminent|EvictionWave"})
        eval_time: 4m
        exp_samples: [{labels: '{node="a",workload="Deployment shop/cart"}', value: 1}]
      - expr: count by (node, workload) (ALERTS{alertname=~"EvictionImminent|EvictionWave"})
        eval_time: 9m
        exp_samples: [{labels: '{node="a",workload="Deployment shop/cart"}', value: 1}]

  - name: a node that stands for a workload still pages for another cause
    interval: 1m
    input_series:
      - {series: 'evictcast_eviction_imminent{node="a",signal="memory.available",outcome="eviction"}', values: 1x4 0x4 1x9}
      - {series: 'evictcast_culprit_share_ratio{node="a",signal="memory.available",culprit="shop/cart-a",workload="Deployment shop/cart"}', values: 1x4 stale}
      - {series: 'evictcast_culprit_share_ratio{node="a",signal="memory.available",culprit="shop/etl-a",workload="Deployment shop/etl"}', values: _x10 1x4 stale}
      - {series: 'evictcast_eviction_imminent{node="b",signal="memory.available",outcome="eviction"}', values: 0 1x20}
      - {series: 'evictcast_culprit_share_ratio{node="b",signal="memory.available",culprit="shop/cart-b",workload="Deployment shop/cart"}', values: _ 1x20}
    promql_expr_test:
      - expr: count by (node, workload) (ALERTS{alertname=~"EvictionImminent|EvictionWave"})
        eval_time: 12m
        exp_samples: [{labels: '{node="a",workload="Deployment shop/cart"}', value: 1}, {labels: '{node="a",workload="Deployment shop/etl"}', value: 1}]
      - expr: count by (node, workload) (ALERTS{alertname=~"EvictionImminent|EvictionWave"})
        eval_time: 17m
        exp_samples: [{labels: '{node="a",workload="Deployment shop/cart"}', value: 1}, {labels: '{node="a"}', value: 1}]

  - name: a workload's page for memory hides neither its disk, nor a node that no longer blames it
    interval: 1m
    input_series:
      - {series: 'evictcast_eviction_imminent{node="a",signal="memory.available",outcome="eviction"}', values: 1x20}
      - {series: 'evictcast_culprit_share_ratio{node="a",signal="memory.available",culprit="shop/cart-a",workload="Deployment shop/cart"}', values: 1x20}
      - {series: 'evictcast_eviction_imminent{node="b",signal="nodefs.available",outcome="eviction"}', values: 0x9 1x10}
      - {series: 'evictcast_culprit_share_ratio{node="b",signal="nodefs.available",culprit="shop/cart-b",workload="Deployment shop/cart"}', values: _x10 1x10}
      - {series: 'evictcast_eviction_imminent{node="c",signal="memory.available",outcome="eviction"}', values: 0x9 1x10}
      - {series: 'evictcast_culprit_share_ratio{node="c",signal="memory.available",culprit="shop/cart-c",workload="Deployment shop/cart"}', values: 1x9 stale}
      - {series: 'evictcast_culprit_share_ratio{node="c",signal="memory.available",culprit="outside-pods"}', values: _x10 1x10}
    promql_expr_test:
      - expr: count by (node, workload) (ALERTS{alertname=~"EvictionImminent|EvictionWave"})
        eval_time: 10m
        exp_samples: [{labels: '{node="a",workload="Deployment shop/cart"}', value: 1}, {labels: '{node="b",workload="Deployment shop/cart"}', value: 1}, {labels: '{node="c"}', value: 1}]

  - name: a workload whose page has only been held pages again when it endangers another node
    interval: 1m
    input_series:
      - {series: 'evictcast_eviction_imminent{node="a",signal="memory.available",outcome="eviction"}', values: 1x90}
      - {series: 'evictcast_culprit_share_ratio{node="a",signal="memory.available",culprit="shop/cart-a",workload="Deployment shop/cart"}', values: 1x90}
      - {series: 'evictcast_forecast_seconds{node="a",signal="memory.available",estimate="expected"}', values: 300x9 stale}
      - {series: 'evictcast_eviction_imminent{node="b",signal="memory.available",outcome="eviction"}', values: 0x19 1x70}
      - {series: 'evictcast_culprit_share_ratio{node="b",signal="memory.available",culprit="shop/cart-b",workload="Deployment shop/cart"}', values: _x20 1x70}
      - {series: 'evictcast_forecast_seconds{node="b",signal="memory.available",estimate="expected"}', values: _x20 300x4 stale}
      - {series: 'evictcast_eviction_imminent{node="c",signal="memory.available",outcome="eviction"}', values: 0x79 1x10}
      - {series: 'evictcast_culprit_share_ratio{node="c",signal="memory.available",culprit="shop/cart-c",workload="Deployment shop/cart"}', values: _x80 1x10}
      - {series: 'evictcast_forecast_seconds{node="c",signal="memory.available",estimate="expected"}', values: _x80 300x10}
    promql_expr_test:
      - expr: count by (node, workload) (ALERTS{alertname=~"EvictionImminent|EvictionWave"})
        eval_time: 79m
        exp_samples: [{labels: '{node="a",workload="Deployment shop/cart"}', value: 1}]
      - expr: count by (node, workload) (ALERTS{alertname=~"EvictionImminent|EvictionWave"})
        eval_time: 80m
        exp_samples: [{labels: '{node="a",workload="Deployment shop/cart"}', value: 1}, {labels: '{node="c",workload="Deployment shop/cart"}', value: 1}]
      - expr: count by (node, workload) (ALERTS{alertname=~"EvictionImminent|EvictionWave"})
        eval_time: 90m
        exp_samples: [{labels: '{node="a",workload="Deployment shop/cart"}', value: 1}, {labels: '{node="c",workload="Deployment shop/cart"}', value: 1}]

  - name: the page says what is not known of budgets, and when the cause is no pod
    interval: 1m
    input_series:
      - {series: 'evictcast_eviction_imminent{node="a",signal="memory.available",outcome="eviction"}', values: 1 1}
      - {series: 'evictcast_forecast_seconds{node="a",signal="memory.available",estimate="expected"}', values: 300 300}
      - {series: 'evictcast_culprit_share_ratio{node="a",signal="memory.available",culprit="outside-pods"}', values: 1 stale}
      - {series: 'evictcast_culprit_share_ratio{node="a",signal="memory.available",culprit="ci/job",workload="Pod ci/job"}', values: _ 1}
      - {series: 'evictcast_pods_before_culprit{node="a",signal="memory.available"}', values: _ 1}
      - {series: 'evictcast_pod_before_culprit_rank{node="a",signal="memory.available",namespace="shop",pod="web",budget="unknown"}', values: _ 1}
    alert_rule_test:
      - alertname: EvictionImminent
        exp_alerts:
          - exp_labels: *evicting
            exp_annotations:
              summary: a will start to evict pods in about 5 minutes (memory.available). The cause is something outside the pods.
              description: "memory.available on a is about to cause an eviction. Time left: 5m 0s. Run: kubectl evictcast relieve a"
              runbook_url: docs/runbooks.md#evictionimminent
      - alertname: EvictionImminent
        eval_time: 1m
        exp_alerts:
          - exp_labels: {workload: Pod ci/job, severity: critical, node: a, signal: memory.available, outcome: eviction, condition: MemoryPressure}
            exp_annotations:
              summary: "a will start to evict pods in about 5 minutes (memory.available). The cause is Pod ci/job. The kubelet would first evict shop/web. Their disruption budgets could not all be read."
              description: "memory.available on a is about to cause an eviction. Time left: 5m 0s. Culprit: ci/job. Run: kubectl evictcast relieve a"
              runbook_url: docs/runbooks.md#evictionimminent

  - name: one disk raises one ticket, and two disks raise two
    interval: 1m
    input_series:
      - {series: 'evictcast_filesystem_info{node="one",filesystem="nodefs",device="sda"}', values: 1x130}
      - {series: 'evictcast_filesystem_info{node="one",filesystem="imagefs",device="sda"}', values: 1x130}
      - {series: 'evictcast_filesystem_info{node="two",filesystem="nodefs",device="sda"}', values: 1x130}
      - {series: 'evictcast_filesystem_info{node="two",filesystem="imagefs",device="sdb"}', values: 1x130}
      - {series: 'evictcast_forecast_seconds{node="one",signal="nodefs.available",estimate="expected"}', values: 9000x130}
      - {series: 'evictcast_forecast_seconds{node="one",signal="imagefs.available",estimate="expected"}', values: 8000x130}
      - {series: 'evictcast_forecast_seconds{node="one",signal="containerfs.available",estimate="expected"}', values: 8000x130}
      - {series: 'evictcast_forecast_seconds{node="one",signal="memory.available",estimate="expected"}', values: 9500x130}
      - {series: 'evictcast_forecast_seconds{node="two",signal="nodefs.available",estimate="expected"}', values: 9000x130}
      - {series: 'evictcast_forecast_seconds{node="two",signal="imagefs.available",estimate="expected"}', values: 8000x130}
    promql_expr_test:
      - expr: count by (node, signal) (ALERTS{alertname="EvictionForecast",alertstate="firing"})
        eval_time: 125m
        exp_samples:
          - {labels: '{node="one",signal="imagefs.available"}', value: 1}
          - {labels: '{node="one",signal="memory.available"}', value: 1}
          - {labels: '{node="two",signal="nodefs.available"}', value: 1}
          - {labels: '{node="two",signal="imagefs.available"}', value: 1}

  - name: each signal pages under its own condition, and odd names stay text
    interval: 1m
    input_series:
      - {series: 'evictcast_eviction_imminent{node="a",signal="allocatableMemory.available",outcome="eviction"}', values: "1"}
      - {series: 'evictcast_eviction_imminent{node="a",signal="containerfs.inodesFree",outcome="eviction"}', values: "1"}
      - {series: 'evictcast_eviction_imminent{node="b\"}%s\\",signal="pid.available",outcome="eviction"}', values: "1"}
      - {series: 'evictcast_forecast_seconds{node="b\"}%s\\",signal="pid.available",outcome="eviction",estimate="expected"}', values: "0"}
      - {series: 'evictcast_culprit_share_ratio{node="b\"}%s\\",signal="pid.available",culprit="ci/{{ fork }}",workload="Job ci/{{ \"x }}"}', values: "3"}
    promql_expr_test:
      - expr: count by (condition) (ALERTS{alertname=~"EvictionImminent|EvictionIncident"})
        exp_samples:
          - {labels: '{condition="MemoryPressure"}', value: 2}
          - {labels: '{condition="DiskPressure"}', value: 2}
          - {labels: '{condition="PIDPressure"}', value: 2}
    alert_rule_test:
      - alertname: EvictionImminent
        exp_alerts:
          - exp_labels: {severity: critical, node: a, signal: allocatableMemory.available, outcome: eviction, condition: MemoryPressure}
            exp_annotations:
              summary: 'a was short, or about to be (allocatableMemory.available). No one workload is known to be the cause.'
              description: "allocatableMemory.available on a was short, or about to be. It is not falling now, and this page clears if that lasts. Run: kubectl evictcast relieve a"
              runbook_url: docs/runbooks.md#evictionimminent
          - exp_labels: {severity: critical, node: a, signal: containerfs.inodesFree, outcome: eviction, condition: DiskPressure}
            exp_annotations:
              summary: 'a was short, or about to be (containerfs.inodesFree). No one workload is known to be the cause.'
              description: "containerfs.inodesFree on a was short, or about to be. It is not falling now, and this page clears if that lasts. Run: kubectl evictcast relieve a"
              runbook_url: docs/runbooks.md#evictionimminent
          - exp_labels: {workload: 'Job ci/{{ "x }}', severity: critical, node: 'b"}%s\', signal: pid.available, outcome: eviction, condition: PIDPressure}
            exp_annotations:
              summary: 'b"}%s\ can evict pods now (pid.available). The cause is Job ci/{{ "x }}.'
              description: 'pid.available on b"}%s\ is past its threshold, so the kubelet can evict now. Culprit: ci/{{ fork }}. Run: kubectl evictcast relieve b___s_'
              runbook_url: docs/runbooks.md#evictionimminent

  - name: a wave takes three nodes with one condition, and holds for 15 minutes
    interval: 1m
    input_series:
      - {series: 'up{job="evictcast",node="a"}', values: 1x30}
      - {series: 'evictcast_eviction_imminent{job="evictcast",node="a",signal="memory.available"}', values: 1x5 0x24}
      - {series: 'evictcast_eviction_imminent{job="evictcast",node="a",signal="allocatableMemory.available"}', values: 1x5 0x24}
      - {series: 'evictcast_eviction_imminent{job="evictcast",node="b",signal="memory.available"}', values: 1x5 0x24}
      - {series: 'evictcast_eviction_imminent{job="evictcast",node="c",signal="nodefs.available"}', values: 1x5 0x24}
      - {series: 'evictcast_eviction_imminent{job="evictcast",node="d",signal="allocatableMemory.available"}', values: 0x2 1x2 0x24}
    promql_expr_test:
      - {expr: 'count(ALERTS{alertname="EvictionWave"})', eval_time: 19m, exp_samples: [{value: 1}]}
    alert_rule_test:
      - {alertname: EvictionWave, eval_time: 2m}
      - alertname: EvictionWave
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, job: evictcast, condition: MemoryPressure}
            exp_annotations:
              summary: "Many nodes are at or near MemoryPressure, with different or unknown causes. Nodes now: 3."
              description: "In the last 15 minutes, 3 nodes at once had pages of their own for MemoryPressure. Run: kubectl evictcast nodes"
              runbook_url: docs/runbooks.md#evictionwave
      - {alertname: EvictionWave, eval_time: 21m}

  - name: in a large cluster a wave takes one node in a hundred
    interval: 1m
    input_series:
      - {series: 'cluster:evictcast_agents:count{job="evictcast"}', values: 5000x1}
      - {series: 'cluster_condition:evictcast_pages:count{job="evictcast",condition="DiskPressure"}', values: 49 50}
    promql_expr_test:
      - {expr: 'count(ALERTS{alertname="EvictionWave"})', eval_time: 0m}
      - {expr: 'count(ALERTS{alertname="EvictionWave"})', eval_time: 1m, exp_samples: [{value: 1}]}

  - name: a fall that lasts for hours is a ticket, and a far or a brief one is not
    interval: 1m
    input_series:
      - {series: 'evictcast_forecast_seconds{node="slow",signal="nodefs.available",outcome="eviction",estimate="expected"}', values: 169200x400}
      - {series: 'evictcast_forecast_fallen_bytes{node="slow",signal="nodefs.available",reason="steady-fall"}', values: 12884901888x400}
      - {series: 'evictcast_forecast_falling_seconds{node="slow",signal="nodefs.available",reason="steady-fall"}', values: 43200x400}
      - {series: 'evictcast_forecast_rate_bytes_per_second{node="slow",signal="nodefs.available",reason="steady-fall"}', values: -298262x400}
      - {series: 'evictcast_forecast_headroom_bytes{node="slow",signal="nodefs.available",reason="steady-fall"}', values: 50465865728x400}
      - {series: 'evictcast_forecast_seconds{node="far",signal="nodefs.available",outcome="eviction",estimate="expected"}', values: 176400x400}
      - {series: 'evictcast_forecast_seconds{node="far",signal="nodefs.available",outcome="eviction",estimate="earliest"}', values: 36000x400}
      - {series: 'evictcast_forecast_seconds{node="brief",signal="nodefs.available",outcome="eviction",estimate="expected"}', values: 36000x20 stale}
    alert_rule_test:
      - {alertname: EvictionForecast, eval_time: 20m}
      - alertname: EvictionForecast
        eval_time: 400m
        exp_alerts:
          - exp_labels: {severity: warning, node: slow, signal: nodefs.available, outcome: eviction, estimate: expected, condition: DiskPressure}
            exp_annotations:
              summary: A slow fall leads to an eviction or a full disk within two days.
              description: nodefs.available on slow has been falling for hours, and causes an eviction in about 1d 23h 0m 0s. It fell 12GiB in 12h 0m 0s, at 17.07MiB a minute, with 47GiB left.
              runbook_url: docs/runbooks.md#evictionforecast

  - name: steady low headroom is a ticket, by the nearest threshold, and a dip or a disk with no inodes is not
    interval: 1m
    input_series:
      - {series: 'evictcast_threshold_headroom_bytes{node="near",signal="memory.available",kind="soft"}', values: 10x20}
      - {series: 'evictcast_threshold_headroom_bytes{node="near",signal="memory.available",kind="hard"}', values: 200x20}
      - {series: 'evictcast_signal_capacity_bytes{node="near",signal="memory.available"}', values: 1000x20}
      - {series: 'evictcast_threshold_headroom_pids{node="near",signal="pid.available",kind="hard"}', values: 15x20}
      - {series: 'evictcast_signal_capacity_pids{node="near",signal="pid.available"}', values: 1000x20}
      - {series: 'evictcast_forecast_seconds{node="near",signal="pid.available",estimate="expected"}', values: 7200x20}
      - {series: 'evictcast_threshold_headroom_bytes{node="dip",signal="memory.available",kind="hard"}', values: 500x9 10x10}
      - {series: 'evictcast_signal_capacity_bytes{node="dip",signal="memory.available"}', values: 1000x20}
      - {series: 'evictcast_threshold_headroom_bytes{node="clear",signal="nodefs.available",kind="hard"}', values: 21x20}
      - {series: 'evictcast_signal_capacity_bytes{node="clear",signal="nodefs.available"}', values: 1000x20}
      - {series: 'evictcast_threshold_headroom_inodes{node="btrfs",signal="nodefs.inodesFree",kind="hard"}', values: -1x20}
      - {series: 'evictcast_signal_capacity_inodes{node="btrfs",signal="nodefs.inodesFree"}', values: 0x20}
    alert_rule_test:
      - {alertname: EvictionHeadroomLow, eval_time: 14m}
      - alertname: EvictionHeadroomLow
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, node: near, signal: memory.available, outcome: eviction, condition: MemoryPressure}
            exp_annotations:
              summary: &low A node stays so near a threshold that one burst would cause an eviction.
              description: memory.available on near has 1% of its capacity left above its threshold.
              runbook_url: docs/runbooks.md#evictionheadroomlow
          - exp_labels: {severity: warning, node: near, signal: pid.available, outcome: eviction, condition: PIDPressure}
            exp_annotations:
              summary: *low
              description: "pid.available on near has 1.5% of its capacity left above its threshold. Time left: 2h 0m 0s."
              runbook_url: docs/runbooks.md#evictionheadroomlow

  - name: an unwatched disk is a finding, then a ticket, and a page only once it is about to be full
    interval: 1m
    input_series:
      - {series: 'evictcast_finding{node="a",id="imagefs-unwatched",severity="critical"}', values: 1x40}
      - {series: 'evictcast_finding{node="a",id="pids-unprotected",severity="info"}', values: 1x40}
      - {series: 'evictcast_finding{node="passing",id="restart-pending",severity="warning"}', values: _x9 1x10 stale}
      - {series: 'evictcast_signal_available_bytes{node="a",signal="imagefs.available"}', values: 500x20 100x19}
      - {series: 'evictcast_signal_capacity_bytes{node="a",signal="imagefs.available"}', values: 1000x40}
      - {series: 'evictcast_eviction_imminent{node="a",signal="imagefs.available",outcome="full"}', values: 0x30 1x9}
      - {series: 'evictcast_forecast_seconds{node="a",signal="imagefs.available",outcome="full",estimate="expected"}', values: _x21 7200x9 1800x9}
      - {series: 'evictcast_filesystem_info{node="a",filesystem="imagefs",mountpoint="/data"}', values: 1x40}
      - {series: 'evictcast_filesystem_info{node="a",filesystem="nodefs",mountpoint="/"}', values: 1x40}
      - {series: 'evictcast_signal_available_bytes{node="guarded",signal="imagefs.available"}', values: 100x40}
      - {series: 'evictcast_signal_capacity_bytes{node="guarded",signal="imagefs.available"}', values: 1000x40}
      - {series: 'evictcast_eviction_imminent{node="guarded",signal="imagefs.available",outcome="eviction"}', values: 0x40}
    promql_expr_test:
      - {expr: 'ALERTS{severity="critical"}', eval_time: 30m}
    alert_rule_test:
      - {alertname: EvictionFinding, eval_time: 14m}
      - alertname: EvictionFinding
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning, node: a, id: imagefs-unwatched}
            exp_annotations:
              summary: A node's eviction is set up wrongly.
              description: a has the critical finding imagefs-unwatched. See docs/findings.md#imagefs-unwatched
              runbook_url: docs/runbooks.md#evictionfinding
      - {alertname: UnwatchedDiskFilling, eval_time: 20m}
      - alertname: UnwatchedDiskFilling
        eval_time: 28m
        exp_alerts:
          - exp_labels: {severity: warning, node: a, signal: imagefs.available, outcome: full, condition: DiskPressure}
            exp_annotations:
              summary: A disk that no threshold guards is nearly full.
              description: "imagefs.available on a is down to 10%, and the kubelet will not evict to save it. It is mounted at /data. Time left: 2h 0m 0s."
              runbook_url: docs/runbooks.md#unwatcheddiskfilling
      - alertname: EvictionImminent
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: critical, node: a, signal: imagefs.available, outcome: full, condition: DiskPressure}
            exp_annotations:
              summary: 'a will fill a disk that no threshold guards in about 30 minutes (imagefs.available). No one workload is known to be the cause.'
              description: "imagefs.available on a is about to run out, and no threshold guards it. It is mounted at /data. Time left: 30m 0s. Run: kubectl evictcast relieve a"
              runbook_url: docs/runbooks.md#evictionimminent

  - name: a grace period runs until it is over, and pressure names what holds it
    interval: 1m
    input_series:
      - {series: 'evictcast_threshold_grace_left_seconds{node="a",signal="nodefs.available",kind="soft"}', values: _ 120 60 0 0}
      - {series: 'evictcast_threshold_grace_left_seconds{node="a",signal="containerfs.available",kind="soft"}', values: _ 120 60 0 0}
      - {series: 'evictcast_pod_eviction_rank{node="a",signal="nodefs.available",namespace="shop",pod="cart"}', values: 1x4}
      - {series: 'evictcast_node_condition{node="a",condition="DiskPressure",status="true"}', values: 0 1x3}
      - {series: 'evictcast_node_condition{node="a",condition="PIDPressure",status="false"}', values: 1x4}
      - {series: 'evictcast_node_condition{node="a",condition="MemoryPressure",status="true"}', values: 0 0 0 1 1}
      - {series: 'evictcast_node_condition_clears_in_seconds{node="a",condition="DiskPressure"}', values: _ 300x3}
      - {series: 'evictcast_threshold_met{node="a",signal="nodefs.available",kind="soft"}', values: 0 1x3}
      - {series: 'evictcast_threshold_met{node="a",signal="nodefs.available",kind="hard"}', values: 0x4}
      - {series: 'evictcast_threshold_met{node="a",signal="memory.available",kind="hard"}', values: 0 0 0 1 1}
    alert_rule_test:
      - {alertname: EvictionGracePeriodRunning, eval_time: 0m}
      - alertname: EvictionGracePeriodRunning
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning, node: a, signal: nodefs.available, condition: DiskPressure}
            exp_annotations:
              summary: A soft threshold is met, and the kubelet evicts when its grace period ends.
              description: "nodefs.available on a is below its soft threshold. Time left: 2m 0s. Next victim: shop/cart."
              runbook_url: docs/runbooks.md#evictiongraceperiodrunning
      - {alertname: EvictionGracePeriodRunning, eval_time: 3m}
      - {alertname: EvictionPressure, eval_time: 2m}
      - alertname: EvictionPressure
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: warning, node: a, condition: DiskPressure}
            exp_annotations:
              summary: A node is under pressure, and turns new pods away.
              description: a has DiskPressure. nodefs.available is below its soft threshold. It can clear in 5m 0s at the soonest.
              runbook_url: docs/runbooks.md#evictionpressure

  - name: three episodes in an hour are flapping, and two are not
    interval: 5m
    input_series:
      - {series: 'evictcast_node_condition{node="thrice",condition="MemoryPressure",status="true"}', values: 0 1 0 1 0 1 0x20}
      - {series: 'evictcast_threshold_met{node="thrice",signal="memory.available",kind="soft"}', values: 0 1 0 1 0 1 0x20}
      - {series: 'evictcast_threshold_met{node="thrice",signal="allocatableMemory.available",kind="hard"}', values: 0x26}
      - {series: 'evictcast_node_condition{node="twice",condition="MemoryPressure",status="true"}', values: 0 1 0 1 0x22}
    alert_rule_test:
      - {alertname: EvictionPressureFlapping, eval_time: 22m}
      - alertname: EvictionPressureFlapping
        eval_time: 32m
        exp_alerts:
          - exp_labels: {severity: warning, node: thrice, condition: MemoryPressure}
            exp_annotations:
              summary: A node's pressure comes and goes.
              description: MemoryPressure on thrice changed 6 times in the last hour. memory.available crossed a threshold.
              runbook_url: docs/runbooks.md#evictionpressureflapping
      - {alertname: EvictionPressureFlapping, eval_time: 82m}

  - name: a pod is stuck after ten minutes, however many slow ones come and go
    interval: 1m
    input_series:
      - {series: 'evictcast_pods_stuck_longest_seconds{node="a"}', values: 0+60x12}
      - {series: 'evictcast_pods_blocked{node="a",blocker="volume-mounted",state="found"}', values: 2x12}
      - {series: 'evictcast_pods_blocked{node="a",blocker="finalizer",state="found"}', values: 0x12}
      - {series: 'evictcast_pods_blocked{node="a",blocker="cgroup-present",state="unchecked"}', values: 2x12}
      - {series: 'evictcast_pods_stuck_longest_seconds{node="churn"}', values: 20x12}
    alert_rule_test:
      - {alertname: PodsStuckTerminating, eval_time: 10m}
      - alertname: PodsStuckTerminating
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, node: a}
            exp_annotations:
              summary: Deleted pods will not go away.
              description: "A pod on a is 12m 0s past its deletion deadline. Blocked by volume-mounted: 2."
              runbook_url: docs/runbooks.md#podsstuckterminating

  - name: an agent that stays blind or down is a ticket, and a restart or an absent signal is not
    interval: 1m
    input_series:
      - {series: 'evictcast_signal_state{node="blind",signal="imagefs.available",state="unknown"}', values: 1x20}
      - {series: 'evictcast_signal_state{node="zfs",signal="nodefs.inodesFree",state="absent"}', values: 1x20}
      - {series: 'evictcast_signal_state{node="zfs",signal="nodefs.inodesFree",state="unknown"}', values: 0x20}
      - {series: 'evictcast_reader_up{node="blind",reader="summary"}', values: 0x20}
      - {series: 'evictcast_reader_up{node="blind",reader="imagefs"}', values: 0x20}
      - {series: 'evictcast_reader_up{node="zfs",reader="summary"}', values: 1x20}
      - {series: 'up{job="evictcast",node="down"}', values: 0x20}
      - {series: 'up{job="evictcast",node="restarted"}', values: 1x15 0x4}
      - {series: 'up{job="other",node="other"}', values: 0x20}
    alert_rule_test:
      - {alertname: EvictionSignalUnknown, eval_time: 9m}
      - {alertname: EvictcastCannotReadKubelet, eval_time: 14m}
      - {alertname: EvictcastAgentDown, eval_time: 9m}
      - {alertname: EvictcastAbsent, eval_time: 20m}
      - {alertname: EvictcastBlind, eval_time: 14m}
      - alertname: EvictcastBlind
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, node: blind}
            exp_annotations:
              summary: &blind Evictions may come with no warning, since an agent is down or cannot read its node.
              description: "The agent on blind does not answer, or cannot read a signal, the kubelet's settings or its pods. Run: kubectl evictcast doctor --agents"
              runbook_url: docs/runbooks.md#evictcastblind
          - exp_labels: {severity: warning, job: evictcast, node: down}
            exp_annotations:
              summary: *blind
              description: "The agent on down does not answer, or cannot read a signal, the kubelet's settings or its pods. Run: kubectl evictcast doctor --agents"
              runbook_url: docs/runbooks.md#evictcastblind
      - alertname: EvictionSignalUnknown
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, node: blind, signal: imagefs.available}
            exp_annotations:
              summary: A signal cannot be read, so its evictions come with no warning.
              description: The agent on blind cannot read imagefs.available.
              runbook_url: docs/runbooks.md#evictionsignalunknown
      - alertname: EvictcastCannotReadKubelet
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, node: blind, reader: summary}
            exp_annotations:
              summary: An agent lacks the kubelet's settings or its pods.
              description: The reader summary fails on blind.
              runbook_url: docs/runbooks.md#evictcastcannotreadkubelet
      - alertname: EvictcastAgentDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: evictcast, node: down}
            exp_annotations:
              summary: An agent does not answer, so its node's evictions come with no warning.
              description: Prometheus cannot scrape the agent on down.
              runbook_url: docs/runbooks.md#evictcastagentdown

  - name: no agent at all is a ticket
    interval: 1m
    input_series:
      - {series: 'up{job="other"}', values: 1x16}
    alert_rule_test:
      - alertname: EvictcastBlind
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, job: evictcast}
            exp_annotations:
              summary: *blind
              description: 'No target has job="evictcast", so no node is watched. Run: kubectl evictcast doctor --agents'
              runbook_url: docs/runbooks.md#evictcastblind
      - alertname: EvictcastAbsent
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, job: evictcast}
            exp_annotations:
              summary: Prometheus knows of no agent.
              description: No target has job="evictcast", so no node is watched.
              runbook_url: docs/runbooks.md#evictcastabsent

  - name: a lasting difference from the kubelet is a ticket, and noise or one outlier is not
    interval: 1m
    input_series:
      - {series: 'evictcast_kubelet_difference_bytes{node="off",signal="memory.available"}', values: -20x7 stale -20x11}
      - {series: 'evictcast_signal_capacity_bytes{node="off",signal="memory.available"}', values: 1000x20}
      - {series: 'evictcast_kubelet_difference_bytes{node="noisy",signal="memory.available"}', values: 20 -20 20 -20 20 -20 20 -20 20 -20 20 -20 20 -20 20 -20 20 -20 20 -20 20}
      - {series: 'evictcast_signal_capacity_bytes{node="noisy",signal="memory.available"}', values: 1000x20}
      - {series: 'evictcast_kubelet_difference_pids{node="outlier",signal="pid.available"}', values: 0x3 900 0x15}
      - {series: 'evictcast_signal_capacity_pids{node="outlier",signal="pid.available"}', values: 1000x20}
    alert_rule_test:
      - {alertname: EvictcastDisagreesWithKubelet, eval_time: 14m}
      - alertname: EvictcastDisagreesWithKubelet
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, node: "off", signal: memory.available}
            exp_annotations:
              summary: An agent measures something else than its kubelet does.
              description: memory.available on off differs from the kubelet's figure by 2% of its capacity.
              runbook_url: docs/runbooks.md#evictcastdisagreeswithkubelet

  - name: a pod's own limit reaches its team, and the node's OOM killer and thrashing reach the node's
    interval: 1m
    input_series:
      - {series: 'evictcast_pod_limit_warning{node="a",namespace="shop",pod="cart-1",owner_kind="Deployment",owner_name="cart",limit="containermemory.limit",part="app"}', values: _ 1 1}
      - {series: 'evictcast_pod_limit_seconds{node="a",namespace="shop",pod="cart-1",limit="containermemory.limit",part="app"}', values: _ 420 360}
      - {series: 'evictcast_oom_kills_total{node="a",scope="kubepods"}', values: 0 0 1}
      - {series: 'evictcast_oom_kills_total{node="paged",scope="node"}', values: 0 0 1}
      - {series: 'evictcast_eviction_imminent{node="paged",signal="memory.available"}', values: 1 1 0}
      - {series: 'evictcast_oom_kills_total{node="own",scope="container"}', values: 0 4 9}
      - {series: 'evictcast_pod_death_timestamp_seconds{node="a",namespace="shop",pod="web",cause="oom-node",culprit="batch/etl"}', values: _ _ 100}
      - {series: 'evictcast_thrashing{node="a"}', values: 0 0 1}
    alert_rule_test:
      - {alertname: PodLimitImminent, eval_time: 0m}
      - {alertname: NodeOutOfMemory, eval_time: 1m}
      - {alertname: NodeThrashing, eval_time: 1m}
      - alertname: PodLimitImminent
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning, node: a, namespace: shop, pod: cart-1, owner_kind: Deployment, owner_name: cart, limit: containermemory.limit, part: app}
            exp_annotations:
              summary: Deployment shop/cart is heading for its memory limit, or has lately met it.
              description: 'shop/cart-1 may be OOM-killed at its memory limit (app). Time left: 7m 0s. Run: kubectl evictcast pods shop/cart-1'
              runbook_url: docs/runbooks.md#podlimitimminent
      - alertname: NodeOutOfMemory
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, node: a}
            exp_annotations:
              summary: The OOM killer struck before the kubelet could evict.
              description: "a ran out of memory for its pods. Killed: shop/web. Culprit: batch/etl."
              runbook_url: docs/runbooks.md#nodeoutofmemory
      - alertname: NodeThrashing
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, node: a}
            exp_annotations:
              summary: A node stalls for memory, and may go NotReady before it evicts anything.
              description: The kubelet or the runtime on a stalls for memory.
              runbook_url: docs/runbooks.md#nodethrashing


  - name: the controller says when it has stopped, and a taint that nothing removes gets a ticket
    interval: 1m
    input_series:
      - {series: 'evictcast_relief_stopped{instance="one",reason="wave"}', values: 0 1 0}
      - {series: 'evictcast_relief_stopped{instance="one",reason="cluster-cap"}', values: 0 0 0}
      - {series: 'evictcast_relief_workload_stopped{namespace="shop",workload="Deployment shop/cart"}', values: _ 1}
      - {series: 'evictcast_relief_leading{instance="one"}', values: 1x10 0x10}
      - {series: 'evictcast_relief_leading{instance="two"}', values: 0x21}
      - {series: 'kube_node_spec_taint{node="a",key="evictcast/pressure",value="until-1"}', values: 1x60}
      - {series: 'kube_node_spec_taint{node="b",key="evictcast/pressure",value="until-1"}', values: 1x20 stale}
      - {series: 'kube_node_spec_taint{node="b",key="evictcast/pressure",value="until-2"}', values: _x20 1x30}
      - {series: 'kube_node_spec_taint{node="c",key="dedicated",value="db"}', values: 1x60}
    alert_rule_test:
      - {alertname: ReliefStopped, eval_time: 0m}
      - {alertname: ReliefWorkloadReturns, eval_time: 0m}
      - {alertname: ReliefFailing, eval_time: 10m}
      - {alertname: ReliefTaintLeft, eval_time: 40m}
      - alertname: ReliefStopped
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning, reason: wave}
            exp_annotations:
              summary: The controller has stopped moving pods.
              description: "Many nodes are short at once, so the kubelets may evict. Run: kubectl evictcast nodes"
              runbook_url: docs/runbooks.md#reliefstopped
      - alertname: ReliefWorkloadReturns
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, workload: Deployment shop/cart}
            exp_annotations:
              summary: Deployment shop/cart keeps making nodes run short.
              description: The controller will not move it again today, since that only spreads the trouble.
              runbook_url: docs/runbooks.md#reliefworkloadreturns
      - alertname: ReliefFailing
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The controller cannot do its work.
              description: It is down, has no leader, or cannot read or change a node that is short. Its log says why.
              runbook_url: docs/runbooks.md#relieffailing
      - alertname: ReliefTaintLeft
        eval_time: 48m
        exp_alerts:
          - exp_labels: {severity: warning, node: a, value: until-1}
            exp_annotations:
              summary: A node takes no new pods, since nothing has removed our taint.
              description: "The taint evictcast/pressure on a has expired. Run: kubectl evictcast relieve a --undo"
              runbook_url: docs/runbooks.md#relieftaintleft

