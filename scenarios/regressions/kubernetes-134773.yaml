apiVersion: rollproof/v1
kind: Scenario
name: kubernetes-134773
description: |
  An upgrade of the control plane alone replaces the pods of every StatefulSet.

  The observers bring the StatefulSet, and stand in for its kubelet.

  Report: https://github.com/kubernetes/kubernetes/issues/134773
tags: [nightly, regression]
params:
  to: 1.34.0
  from: 1.33.4
cluster:
  kubernetes: $from
  etcd: 3.5.16
  controlPlanes: 1
  flags: # only to shorten the wait for the new leader
    kube-controller-manager: [--leader-elect-lease-duration=6s, --leader-elect-renew-deadline=5s]
steps:
  - upgrade: {to: $to}
invariants:
  - workloads-undisturbed
variants:
  broken:
    params: {to: 1.34.0}
    expect: {violated: [workloads-undisturbed]}
  fixed:
    params: {to: 1.34.3}
