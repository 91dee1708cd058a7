apiVersion: rollproof/v1
kind: Scenario
name: etcd-15247
description: |
  A leader that is stuck on its disk loses its office, and then revokes leases that the new leader has been renewing.

  Report: https://github.com/etcd-io/etcd/issues/15247
tags: [nightly, regression]
params:
  etcd: 3.4.23
quiet: true
cluster: {driver: etcd, etcd: $etcd}
steps:
  - etcd-grant: {ttl: 5s, id: lease}
  - etcd-put: {key: k, lease: lease}
  - etcd-renew: {lease: lease, node: etcd-follower, every: 500ms}
  - stall-disk: {node: etcd-leader, id: stall}
  - etcd-put: {key: other, node: {targetOf: stall}, timeout: 11s, mayFail: true}
  - guard: {log: "became leader at term", since: stall}
  - observe: 4s
  - heal: stall
  - wait: ready
  - observe: 2s # for the old leader's revocation to get through
invariants:
  - etcd-leases-honoured
variants:
  broken:
    params: {etcd: 3.4.23}
    expect: {violated: [etcd-leases-honoured]}
  fixed:
    params: {etcd: 3.5.16}
