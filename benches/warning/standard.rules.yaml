# What kubernetes-mixin and node-mixin alert on at their default settings: the same figures,
# windows and waits. Selectors, and the clauses for read-only disks and cordoned nodes, are left
# out, since the corpus has neither.
groups:
  - name: standard
    rules:
      - alert: KubeNodePressure
        expr: kube_node_status_condition{status="true"} == 1
        for: 10m
      - alert: KubeNodeEviction
        expr: rate(kubelet_evictions[15m]) > 0
      - alert: NodeMemoryHighUtilization
        expr: node_memory_MemAvailable_bytes / node_memory_MemTotal_bytes < 0.1
        for: 15m
      - alert: NodeFilesystemSpaceFillingUp
        expr: >-
          node_filesystem_avail_bytes / node_filesystem_size_bytes < 0.4
          and predict_linear(node_filesystem_avail_bytes[6h], 24 * 3600) < 0
        for: 1h
      - alert: NodeFilesystemSpaceFillingUp
        expr: >-
          node_filesystem_avail_bytes / node_filesystem_size_bytes < 0.2
          and predict_linear(node_filesystem_avail_bytes[6h], 4 * 3600) < 0
        for: 1h
      - alert: NodeFilesystemAlmostOutOfSpace
        expr: node_filesystem_avail_bytes / node_filesystem_size_bytes < 0.05
        for: 30m
      - alert: NodeFilesystemAlmostOutOfSpace
        expr: node_filesystem_avail_bytes / node_filesystem_size_bytes < 0.03
        for: 30m
      - alert: NodeFilesystemFilesFillingUp
        expr: >-
          node_filesystem_files_free / node_filesystem_files < 0.4
          and predict_linear(node_filesystem_files_free[6h], 24 * 3600) < 0
        for: 1h
      - alert: NodeFilesystemFilesFillingUp
        expr: >-
          node_filesystem_files_free / node_filesystem_files < 0.2
          and predict_linear(node_filesystem_files_free[6h], 4 * 3600) < 0
        for: 1h
      - alert: NodeFilesystemAlmostOutOfFiles
        expr: node_filesystem_files_free / node_filesystem_files < 0.05
        for: 1h
      - alert: NodeFilesystemAlmostOutOfFiles
        expr: node_filesystem_files_free / node_filesystem_files < 0.03
        for: 1h
