- id: evictcast-doctor
  name: evictcast doctor
  description: Judges the kubelet's eviction settings, in whichever file they are kept.
  entry: evictcast doctor --no-host --skip-unknown
  language: rust
  language_version: 1.95.0
  files: '(?i)\.(yaml|yml|json|toml|tf|tofu|tfvars|hcl|sh|bash|service|conf|env|tpl|tftpl|tmpl|j2|cfg|mime)$|(^|/)(kubelet|user-data|userdata)(\.txt)?$'
  require_serial: true
