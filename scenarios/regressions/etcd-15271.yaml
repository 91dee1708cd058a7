apiVersion: rollproof/v1
kind: Scenario
name: etcd-15271
description: |
  A watch on a member that catches up by a snapshot delivers its earlier events again.

  Report: https://github.com/etcd-io/etcd/issues/15271
tags: [nightly, regression]
params:
  etcd: 3.4.23
quiet: true
cluster:
  driver: etcd
  etcd: $etcd
  flags:
    etcd: [--snapshot-count=100]
steps:
  - etcd-watch: {key: k, node: etcd-follower, id: reader}
  - etcd-put: {key: k, times: 5}
  - wait: {watched: {watch: reader, events: 5}}
  - partition: {node: {targetOf: reader}, id: cut}
  # Until the peers' streams have timed out. What is in them would arrive late, and save the snapshot.
  - observe: 7s
  - etcd-put: {key: "filler-{{n}}", times: 6000, atOnce: 50} # a leader keeps 5000 entries beyond its snapshot
  - etcd-put: k
  - heal: cut
  - guard: {log: {node: {targetOf: reader}, matches: "applied snapshot|finished applying incoming snapshot"}, within: 1m}
  - wait: {etcd-put: k}
  - wait: {watched: {watch: reader, events: 7}}
invariants:
  - etcd-watch-complete
variants:
  broken:
    params: {etcd: 3.4.23}
    expect: {violated: [etcd-watch-complete]}
  fixed:
    params: {etcd: 3.5.16}
