# Routes and inhibitions under which one incident pages once. Give the two receivers their
# integrations, or copy the routes and the inhibitions into your own file. See docs/alerts.md.
route:
  receiver: tickets
  routes:
    - matchers: [job="evictcast", alertname=~"EvictionImminent|EvictionWave"]
      receiver: pager
      group_by: [cluster, condition]
      group_wait: 20s
      group_interval: 5m
      repeat_interval: 4h
    # Its notice is only minutes, so it waits neither for other workloads nor for long.
    - matchers: [job="evictcast", alertname="PodLimitImminent"]
      receiver: tickets
      group_by: [cluster, alertname, namespace, owner_kind, owner_name]
      group_wait: 10s
      group_interval: 1m
      repeat_interval: 24h
    - matchers: [job="evictcast"]
      receiver: tickets
      group_by: [cluster, alertname, id]
      group_wait: 2m
      group_interval: 30m
      repeat_interval: 24h

receivers:
  - name: pager
  - name: tickets

inhibit_rules:
  # A wave stands for all its nodes.
  - source_matchers: [alertname="EvictionWave"]
    target_matchers: [alertname="EvictionImminent"]
    equal: [cluster, condition]
  # The rest concern the extra alerts.
  - source_matchers: [alertname="EvictionImminent"]
    target_matchers: [alertname="EvictionIncident"]
    equal: [cluster, condition]
  - source_matchers: [alertname=~"EvictcastAgentDown|EvictcastAbsent|EvictionSignalUnknown|EvictcastCannotReadKubelet"]
    target_matchers: [alertname="EvictcastBlind"]
    equal: [cluster, node]
  # A page stands for every lesser sign of the same shortage, even while a wave holds it back.
  - source_matchers: [alertname="EvictionImminent"]
    target_matchers:
      - alertname=~"EvictionForecast|EvictionHeadroomLow|UnwatchedDiskFilling|EvictionGracePeriodRunning|EvictionPressure"
    equal: [cluster, node, condition]
  - source_matchers: [alertname="EvictionPressure"]
    target_matchers: [alertname=~"EvictionForecast|EvictionHeadroomLow"]
    equal: [cluster, node, condition]
  # A disk that is nearly full stands for its forecast, and for the finding that nothing guards it.
  - source_matchers: [alertname=~"UnwatchedDiskFilling|EvictionHeadroomLow"]
    target_matchers: [alertname="EvictionForecast"]
    equal: [cluster, node, signal]
  - source_matchers: [alertname=~"UnwatchedDiskFilling|EvictionForecast|EvictionImminent", outcome="full", signal=~"imagefs.*"]
    target_matchers: [alertname="EvictionFinding", id="imagefs-unwatched"]
    equal: [cluster, node]
  # Flapping stands for each of its episodes, and for the agent's own finding of it.
  - source_matchers: [alertname="EvictionPressureFlapping"]
    target_matchers: [alertname=~"EvictionGracePeriodRunning|EvictionPressure"]
    equal: [cluster, node, condition]
  - source_matchers: [alertname="EvictionPressureFlapping"]
    target_matchers: [alertname="EvictionFinding", id="pressure-flapping"]
    equal: [cluster, node]
