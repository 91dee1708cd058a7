apiVersion: rollproof/v1
kind: Scenario
name: etcd-12285
description: |
  Recovery with `--force-new-cluster` panics if a learner was ever added.

  Report: https://github.com/etcd-io/etcd/issues/12285
tags: [nightly, regression]
params:
  etcd: 3.4.13
cluster: {driver: etcd, etcd: $etcd, members: 1}
steps:
  - etcd-add-member: {node: etcd-2, learner: true}
  - guard: {etcd-get: {key: k, node: etcd-2, serializable: true}}
  - keep-down: etcd-2
  - restart: {node: etcd-1, component: etcd, flags: [--force-new-cluster]}
  - expect: {etcd-put: {key: k, node: etcd-1, timeout: 1s}, within: 8s}
invariants:
  - no-crash-loop: {maxExits: 0}
  - expectations: {name: serves-writes}
variants:
  broken:
    params: {etcd: 3.4.13}
    expect: {violated: [no-crash-loop, serves-writes]}
  fixed:
    params: {etcd: 3.4.16}
