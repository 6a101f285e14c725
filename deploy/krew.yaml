# `deploy/package krew` fills in the version and the home page, and adds a platform for each archive.
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: evictcast
spec:
  version: vVERSION
  homepage: HOMEPAGE
  shortDescription: Show which nodes and pods are close to eviction
  description: |
    Computes each kubelet's eviction signals against its own thresholds, names
    the next victims, and warns of settings that leave a disk unguarded.
  caveats: |
    Reading a kubelet needs `get` on nodes/proxy.
    For completion, link the plugin a second time on your PATH:
      ln -s "$(command -v kubectl-evictcast)" ~/.krew/bin/kubectl_complete-evictcast
  platforms:
