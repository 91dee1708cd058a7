apiVersion: rollproof/v1
kind: Scenario
name: rolling-upgrade
description: |
  Upgrade a highly available control plane in place, under traffic.
  Each node is drained from the balancer and stopped gracefully, so no request may fail, and no workload may notice.
params:
  from: 1.33.4
  to: 1.34.3
  via: []
  etcd: null # kubeadm's, for each version
  controlPlanes: 3
cluster:
  driver: native
  kubernetes: $from
  etcd: $etcd
  controlPlanes: $controlPlanes
steps:
  - upgrade:
      to: $to
      via: $via
      strategy: in-place
invariants:
  - api-available: {maxOutage: 5s, maxFailed: 0}
  - standard
  - upgrade-complete: {within: 5m}
variants:
  single-node:
    description: With one control plane, nothing serves while it is upgraded.
    tags: [nightly]
    params: {controlPlanes: 1}
    expect: {violated: [api-available]}
