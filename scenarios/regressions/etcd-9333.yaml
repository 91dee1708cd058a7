apiVersion: rollproof/v1
kind: Scenario
name: etcd-9333
description: |
  Without pre-vote, a follower that comes back forces an election on a healthy majority.

  Report: https://github.com/etcd-io/etcd/issues/9333
tags: [nightly, regression]
params:
  preVote: false
  etcd: 3.4.16
cluster:
  driver: etcd
  etcd: $etcd
  flags:
    etcd: ["--pre-vote=${preVote}"]
steps:
  - partition: {node: etcd-follower, for: 6s, id: cut}
  - guard: {log: {node: {targetOf: cut}, matches: "became (pre-)?candidate"}}
  - wait: ready
invariants:
  - etcd-quorum: {maxElections: 0}
variants:
  broken:
    params: {preVote: false}
    expect: {violated: [etcd-quorum]}
  fixed:
    params: {preVote: true}
