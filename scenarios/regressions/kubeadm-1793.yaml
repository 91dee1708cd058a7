apiVersion: rollproof/v1
kind: Scenario
name: kubeadm-1793
description: |
  A member that joins as a voter and never starts takes the quorum from a cluster of one.

  The steps do what kubeadm did before it used learners. kubeadm itself is not run.

  Report: https://github.com/kubernetes/kubeadm/issues/1793
tags: [nightly, regression]
params:
  learner: false
  etcd: 3.5.16
cluster: {driver: etcd, etcd: $etcd, members: 1}
steps:
  - etcd-add-member: {node: etcd-2, learner: $learner, start: false}
  - observe: 4s # a leader takes up to two election timeouts to step down
invariants:
  - etcd-quorum: {within: 5s}
variants:
  broken:
    params: {learner: false}
    expect: {violated: [etcd-quorum]}
  fixed:
    params: {learner: true}
