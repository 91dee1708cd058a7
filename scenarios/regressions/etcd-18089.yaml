apiVersion: rollproof/v1
kind: Scenario
name: etcd-18089
description: |
  A watch that starts at the revision of a compaction misses the deletion at that revision.

  Report: https://github.com/etcd-io/etcd/issues/18089
tags: [regression]
params:
  etcd: 3.4.23
quiet: true
cluster: {driver: etcd, etcd: $etcd, members: 1}
steps:
  - etcd-put: k
  - etcd-delete: {key: k, id: deletion}
  - etcd-put: k
  - etcd-compact: {revision: deletion}
  - etcd-watch: {key: k, revision: deletion}
invariants:
  - etcd-watch-complete
variants:
  broken:
    params: {etcd: 3.4.23}
    expect: {violated: [etcd-watch-complete]}
  fixed:
    params: {etcd: 3.5.16}
