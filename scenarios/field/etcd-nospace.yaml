apiVersion: rollproof/v1
kind: Scenario
name: etcd-nospace
description: |
  etcd reaches its quota. It is compacted and defragmented, and writes still fail, since nobody has ended the alarm.

  Report: https://github.com/etcd-io/etcd/issues/11309
tags: [nightly, field]
params: {disarm: false}
cluster:
  kubernetes: 1.34.3
  etcd: 3.5.16
  controlPlanes: 1
  flags: {etcd: [--quota-backend-bytes=16777216]}
steps:
  - etcd-put: {key: churn, size: 500000, times: 60, mayFail: true}
  - wait: {etcd-put: {key: churn, size: 500000, error: space exceeded}, within: 20s}
  - etcd-delete: churn
  - etcd-compact
  - {etcd-defragment: members, id: repaired}
  - {etcd-disarm: {}, if: $disarm}
  - observe: 15s
invariants:
  - api-available: {window: {after: repaired, from: 4s}}
  - etcd-quorum
variants:
  broken:
    params: {disarm: false}
    expect: {violated: [api-available]}
  fixed:
    params: {disarm: true}
