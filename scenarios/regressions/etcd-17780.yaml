apiVersion: rollproof/v1
kind: Scenario
name: etcd-17780
description: |
  After a crash in a compaction the revision falls, and the same revisions are given out again.

  Compaction removes the newest revision, which is a deletion, before the store has written down that it compacted. A long
  commit interval keeps that gap open until the kill.

  Report: https://github.com/etcd-io/etcd/issues/17780
tags: [regression]
params:
  etcd: 3.4.23
quiet: true
cluster:
  driver: etcd
  etcd: $etcd
  members: 1
  flags:
    etcd: [--backend-batch-interval=10s]
steps:
  - etcd-put: a
  - etcd-put: {key: k, times: 998} # with the other two, exactly one batch of a compaction
  - etcd-delete: {key: k, id: deletion}
  - etcd-compact: {revision: deletion, physical: false}
  - wait: {log: finished scheduled compaction, within: 10s}
  - kill: etcd-1
  - wait: {etcd-get: a}
  - etcd-put: k
invariants:
  - etcd-consistent
  - linearizable
variants:
  broken:
    params: {etcd: 3.4.23}
    expect: {violated: [etcd-consistent, linearizable]}
  fixed:
    params: {etcd: 3.5.16}
