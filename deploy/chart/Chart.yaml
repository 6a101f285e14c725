apiVersion: v2
name: evictcast
description: Computes each node's eviction signals as its kubelet does, and forecasts evictions
type: application
version: 0.1.0
appVersion: "0.1.0"
keywords: [kubelet, eviction, prometheus]
