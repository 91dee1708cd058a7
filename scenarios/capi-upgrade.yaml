apiVersion: rollproof/v1
kind: Scenario
name: capi-upgrade
description: |
  A real Cluster API makes a kubeadm cluster out of kind nodes, and then replaces every machine.
  `provider` is a release's version, or a folder with its components files and binaries.
tags: [nightly]
params:
  provider: 1.13.4
  from: 1.33.4
  to: 1.34.3
  via: []
  etcd: null # kubeadm's, for each version
  controlPlanes: 3
  workers: 0
cluster:
  driver: cluster-api
  provider: $provider
  kubernetes: $from
  etcd: $etcd
  controlPlanes: $controlPlanes
  workers: $workers
steps:
  - upgrade: {to: $to, via: $via, strategy: replace, timeout: 5m}
invariants:
  - api-available: {maxOutage: 10s}
  - standard
  - upgrade-complete: {within: 20m}
