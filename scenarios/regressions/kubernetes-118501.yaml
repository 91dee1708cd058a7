apiVersion: rollproof/v1
kind: Scenario
name: kubernetes-118501
description: |
  After a restore of etcd the revision is lower, and the caches of apiservers that run on keep what was lost.

  Report: https://github.com/kubernetes/kubernetes/issues/118501
tags: [nightly, regression]
params:
  restart: false
  kubernetes: 1.34.3
cluster: {kubernetes: $kubernetes, etcd: 3.5.16, controlPlanes: 1}
steps:
  - etcd-snapshot
  - apply: {apiVersion: v1, kind: ConfigMap, metadata: {name: lost}}
  - etcd-put: {key: "filler-{{n}}", times: 1000, atOnce: 20} # for the revision to fall far
  - etcd-restore
  - restart: {node: cp-1, component: [kube-apiserver, kube-controller-manager, kube-scheduler], grace: 0s, if: $restart}
  - wait: {ready: {component: kube-apiserver}}
  - guard: {etcd-get: {key: /registry/configmaps/default/lost, absent: true}}
  - apply: {apiVersion: v1, kind: ConfigMap, metadata: {name: later}}
invariants:
  - apiservers-agree: {within: 15s}
variants:
  broken:
    params: {restart: false}
    expect: {violated: [apiservers-agree]}
  fixed:
    params: {restart: true}
