apiVersion: rollproof/v1
kind: Scenario
name: etcd-upgrade
description: |
  Upgrade etcd to its next minor, one member at a time, under writes.
params:
  from: 3.4.23
  to: 3.5.16
  members: 3
cluster:
  driver: etcd
  etcd: $from
  members: $members
steps:
  - observe: 2s # so that there is data in the old format to carry over
  - upgrade:
      to: $to
      strategy: in-place
invariants:
  - etcd-quorum: {within: 5s}
  - standard
  - upgrade-complete: {within: 2m}
variants:
  to-3-6:
    params: {from: 3.5.32, to: 3.6.13}
