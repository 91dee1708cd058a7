apiVersion: rollproof/v1
kind: Scenario
name: etcd-11633
description: |
  A cluster of one member cannot grow through a learner, since it refuses the promotion.

  Report: https://github.com/etcd-io/etcd/issues/11633
tags: [nightly, regression]
params:
  etcd: 3.4.3
cluster: {driver: etcd, etcd: $etcd, members: 1}
steps:
  - join: etcd-2
  - etcd-put: k
  - guard: {etcd-get: {key: k, node: etcd-2, serializable: true, count: 1}} # the learner has caught up
  - promote: {node: etcd-2, timeout: 12s}
invariants:
  - upgrade-complete
variants:
  broken:
    params: {etcd: 3.4.3}
    expect: {violated: [upgrade-complete]}
  fixed:
    params: {etcd: 3.4.7}
