# Scrapes `evictcast demo`, with or without Compose.
global:
  scrape_interval: 5s
rule_files:
  - ../prometheus/evictcast.rules.yaml
  - ../prometheus/evictcast-extra.rules.yaml
scrape_configs:
  - job_name: evictcast
    http_sd_configs:
      - url: http://127.0.0.1:10147/targets
        refresh_interval: 5s
