apiVersion: rollproof/v1
kind: Scenario
name: kubernetes-115804
description: |
  The last apiserver to stop leaves its address in the Endpoints of the `kubernetes` Service.

  Report: https://github.com/kubernetes/kubernetes/issues/115804
tags: [nightly, regression]
params:
  kubernetes: 1.25.3
cluster: {kubernetes: $kubernetes, controlPlanes: 1}
x-stored: &endpoints /registry/services/endpoints/default/kubernetes
x-address: &address '\d+\.\d+\.\d+\.\d+'
steps:
  - guard: {etcd-get: {key: *endpoints, matches: *address}}
  # Their watches would hold the apiserver up.
  - keep-down: {node: cp-1, component: [kube-controller-manager, kube-scheduler]}
  - keep-down: {node: cp-1, component: kube-apiserver, grace: 90s}
  - expect: {etcd-get: {key: *endpoints, count: 1, lacks: *address}}
invariants:
  - expectations: {name: withdraws-its-address}
variants:
  broken:
    params: {kubernetes: 1.25.3}
    expect: {violated: [withdraws-its-address]}
  fixed:
    params: {kubernetes: 1.29.4}
