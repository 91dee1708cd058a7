apiVersion: rollproof/v1
kind: Scenario
name: kubernetes-89488
description: |
  A watch stays open and silent while its apiserver's etcd member has no leader.

  Report: https://github.com/kubernetes/kubernetes/issues/89488
tags: [nightly, regression]
params:
  kubernetes: 1.18.8
quiet: true
cluster: {kubernetes: $kubernetes}
steps:
  - watch: {path: /api/v1/namespaces/default/configmaps, to: cp-1, id: reader}
  - keep-down: [cp-2, cp-3]
  - guard: {metric: {component: etcd, node: cp-1, series: etcd_server_has_leader, max: 0}}
  - expect: {watched: {watch: reader, ended: true}, within: 15s}
invariants:
  - expectations: {name: watch-ends}
variants:
  broken:
    params: {kubernetes: 1.18.8}
    expect: {violated: [watch-ends]}
  fixed:
    params: {kubernetes: 1.20.3}
