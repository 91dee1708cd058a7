apiVersion: rollproof/v1
kind: Scenario
name: etcd-15220
description: |
  A progress mark that was asked for overtakes the events that a watch has yet to deliver.

  Report: https://github.com/etcd-io/etcd/issues/15220
tags: [nightly, regression]
params:
  etcd: 3.4.23
quiet: true
cluster: {driver: etcd, etcd: $etcd, members: 1}
steps:
  - etcd-put: {key: k, times: 50}
  # A member serves watches that are behind every 100 ms, so one request in about 50 comes too late.
  - repeat:
      times: 5
      steps:
        - etcd-watch: {key: k, revision: 2, id: reader}
        - etcd-progress: reader
        - wait: {watched: {watch: reader, events: 50}}
  - etcd-progress: reader
  - guard: {watched: {watch: reader, matches: progress}}
invariants:
  - etcd-watch-complete
variants:
  broken:
    params: {etcd: 3.4.23}
    expect: {violated: [etcd-watch-complete]}
  fixed:
    params: {etcd: 3.5.16}
