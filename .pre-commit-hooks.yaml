- id: evictcast-doctor
  name: evictcast doctor
  description: Judges the kubelet's eviction settings in a KubeletConfiguration or a platform's own file.
  entry: evictcast doctor --no-host --skip-unknown
  language: rust
  types_or: [yaml, json, toml]
  require_serial: true
