apiVersion: rollproof/v1
kind: Scenario
name: vip-failover
description: |
  keepalived keeps the virtual IP on a node whose apiserver is restarting.

  The report is of Talos, which holds the address by an election in etcd.

  Report: https://github.com/siderolabs/talos/issues/7859
tags: [nightly, field]
params: {track: nothing}
cluster:
  kubernetes: 1.34.3
  etcd: 3.5.16
  virtualIp: {track: $track}
  flags:
    kube-apiserver: [--shutdown-delay-duration=4s]
steps:
  - terminate: {node: cp-1, component: kube-apiserver, grace: 15s, for: 10s}
  - wait: {ready: cp-1}
  - observe: 5s
invariants:
  - api-available: {maxOutage: 5s}
variants:
  broken:
    params: {track: nothing}
    expect: {violated: [api-available]}
  fixed:
    params: {track: readyz}
