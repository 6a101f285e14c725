# The demo's data source. The dashboards work with any other Prometheus that Grafana already has.
apiVersion: 1
datasources:
  - name: Prometheus
    uid: evictcast-prometheus
    type: prometheus
    access: proxy
    url: http://127.0.0.1:9090
    isDefault: true
    jsonData:
      timeInterval: 5s
