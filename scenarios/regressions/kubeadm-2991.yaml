apiVersion: rollproof/v1
kind: Scenario
name: kubeadm-2991
description: |
  Requests stall on an apiserver while its only etcd member restarts, unless the apiserver is stopped first.

  The steps restart each member as an upgrade would. kubeadm itself is not run.

  Report: https://github.com/kubernetes/kubeadm/issues/2991
tags: [nightly, regression]
params:
  apiserverFirst: false
  kubernetes: 1.34.3
cluster:
  kubernetes: $kubernetes
  etcd: 3.5.16
  flags:
    kube-apiserver: [--shutdown-delay-duration=4s]
steps:
  - keep-down: {node: cp-1, component: kube-apiserver, grace: 15s, if: $apiserverFirst}
  - terminate: {node: cp-1, component: etcd, grace: 10s, for: 5s}
  - heal
  - wait: {ready: cp-1}
  - keep-down: {node: cp-2, component: kube-apiserver, grace: 15s, if: $apiserverFirst}
  - terminate: {node: cp-2, component: etcd, grace: 10s, for: 5s}
  - heal
  - wait: {ready: cp-2}
  - keep-down: {node: cp-3, component: kube-apiserver, grace: 15s, if: $apiserverFirst}
  - terminate: {node: cp-3, component: etcd, grace: 10s, for: 5s}
  - heal
  - wait: {ready: cp-3}
invariants:
  - api-available: {maxOutage: 4s}
variants:
  broken:
    params: {apiserverFirst: false}
    expect: {violated: [api-available]}
  fixed:
    params: {apiserverFirst: true}
