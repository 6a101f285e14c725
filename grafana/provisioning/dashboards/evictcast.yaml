apiVersion: 1
providers:
  - name: evictcast
    folder: evictcast
    type: file
    options:
      path: /etc/grafana/dashboards/evictcast
