apiVersion: rollproof/v1
kind: Scenario
name: etcd-downgrade
description: |
  Upgrade etcd from 3.5 to 3.6 and take it back through its downgrade API, under writes.
  The first downgrade is given up after one member.
params:
  older: 3.5.32
  newer: 3.6.13
cluster:
  driver: etcd
  etcd: $older
steps:
  - observe: 2s # so that there is data in the old format to carry over
  - upgrade: {to: $newer}
  - observe: 5s # and data in the new format to carry back
  - upgrade: {to: $older, nodes: etcd-1}
  # Second thoughts, which cancel the downgrade. A new member could not join if it were still enabled.
  - upgrade: {to: $newer, nodes: etcd-1}
  - upgrade: {to: $newer, nodes: etcd-2, strategy: replace}
  - upgrade: {to: $older}
invariants:
  - etcd-quorum: {within: 5s}
  - standard
  - upgrade-complete: {within: 2m}
