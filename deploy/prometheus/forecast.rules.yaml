# The two forecast alerts. `cargo bench --bench warning` scores them as they stand in this file.
groups:
  - name: evictcast-forecast
    rules:
      # The engine has already weighed the evidence, and keeps the gauge from flapping. A `for`
      # would only spend the notice, and make Prometheus disagree with `simulate` and `replay`.
      - alert: EvictionImminent
        expr: evictcast_eviction_imminent == 1
        labels:
          severity: critical
        annotations:
          summary: A node is about to evict pods, or to fill a disk that no threshold guards.
          description: >-
            {{ $labels.signal }} on {{ $labels.instance }}
            {{ if eq $labels.outcome "full" }}is about to run out, and no threshold guards it.
            {{- else }}is about to cause an eviction.{{ end }}
            {{- range printf "evictcast_forecast_seconds{estimate='expected',instance=%q,signal=%q}" $labels.instance $labels.signal | query }}
            Time left: {{ .Value | humanizeDuration }}.{{ end }}

      # The hour bridges a burst or a clean-up that hides the fall, which would restart the `for`.
      - alert: EvictionForecast
        expr: last_over_time(evictcast_forecast_seconds{estimate="expected"}[1h]) < 36 * 3600
        for: 2h
        labels:
          severity: warning
        annotations:
          summary: A slow fall leads to an eviction or a full disk within a day and a half.
          description: >-
            {{ $labels.signal }} on {{ $labels.instance }} has been falling for hours, and
            {{ if eq $labels.outcome "full" }}runs out{{ else }}causes an eviction{{ end }}
            in about {{ $value | humanizeDuration }}.
