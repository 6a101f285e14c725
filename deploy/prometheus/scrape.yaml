# A scrape job for a Prometheus that the operator does not manage. It finds the agents' pods, and
# gives their series the labels that the rules and the dashboards need.
scrape_configs:
  - job_name: evictcast
    scrape_interval: 15s
    # The agent's own `namespace` and `pod` name the victims, and must not be replaced.
    honor_labels: true
    kubernetes_sd_configs: [{role: pod, selectors: [{role: pod, label: app.kubernetes.io/name=evictcast}]}]
    relabel_configs:
      - source_labels: [__meta_kubernetes_pod_container_port_number]
        regex: "10147"
        action: keep
      - source_labels: [__meta_kubernetes_pod_node_name]
        target_label: node
      # A new pod has a new address. Without this its alerts would be new ones, and page again.
      - source_labels: [__meta_kubernetes_pod_node_name]
        target_label: instance
