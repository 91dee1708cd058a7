apiVersion: rollproof/v1
kind: Scenario
name: chaos-etcd
description: |
  Strike an etcd cluster with faults that the seed draws, and judge its data.
  One member is hit at a time, so the quorum must live. Run it with `hunt`.
tags: [nightly, chaos]
params:
  etcd: 3.5.30
  faults: 4
cluster:
  driver: etcd
  etcd: $etcd
  flags:
    etcd: [--snapshot-count=100]
steps:
  - chaos: {faults: $faults}
  - etcd-compact: {keep: 50}
invariants:
  - linearizable
  - etcd-consistent
  - etcd-watch-complete
  - etcd-leases-honoured
  - etcd-quorum
  - etcd-members-match
  - no-lost-writes
  - no-crash-loop
  - probes-truthful
