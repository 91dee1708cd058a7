apiVersion: rollproof/v1
kind: Scenario
name: etcd-14370
description: |
  A cluster of one member acknowledges a write before it has logged it, and a crash loses the write.

  Report: https://github.com/etcd-io/etcd/issues/14370
tags: [nightly, regression]
params:
  etcd: 3.4.16
quiet: true
cluster: {driver: etcd, etcd: $etcd, members: 1}
steps:
  - etcd-put: {key: k, value: old}
  - observe: 500ms # a commit of the store that was still to come would be held too, and keep the next put back
  - stall-disk: {node: etcd-1, calls: writes, id: stall}
  - etcd-put: {key: k, value: new, node: etcd-1, timeout: 1s, mayFail: true}
  - wait: {fired: stall, within: 5s}
  - kill: {node: etcd-1}
  - heal: stall
  - wait: {etcd-get: k}
invariants:
  - linearizable
variants:
  broken:
    params: {etcd: 3.4.16}
    expect: {violated: [linearizable]}
  fixed:
    params: {etcd: 3.4.23}
