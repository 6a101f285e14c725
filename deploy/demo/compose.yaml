# docker compose --file deploy/demo/compose.yaml up, then open http://127.0.0.1:3000
#
# The three share one network namespace, so the same files work on a machine with no Docker.
name: evictcast-demo
services:
  fleet:
    build: ../..
    command: [demo]
    ports:
      - 127.0.0.1:3000:3000
      - 127.0.0.1:9090:9090
  prometheus:
    image: prom/prometheus:v3.5.0
    network_mode: service:fleet
    command:
      - --config.file=/etc/evictcast/demo/prometheus.yaml
      - --storage.tsdb.path=/prometheus
    volumes:
      - ..:/etc/evictcast:ro
  grafana:
    image: grafana/grafana:12.2.0
    network_mode: service:fleet
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/evictcast/fleet.json
    volumes:
      - ../../grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ../../grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ../../grafana/dashboards:/etc/grafana/dashboards/evictcast:ro
