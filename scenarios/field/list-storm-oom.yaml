apiVersion: rollproof/v1
kind: Scenario
name: list-storm-oom
description: |
  An apiserver restarts, its clients all list again at once, and that runs the next one out of memory.

  From 1.33 on, an apiserver encodes a list one object at a time.

  Report: https://github.com/kubernetes/kubernetes/issues/87794
tags: [nightly, field]
params: {kubernetes: 1.32.3}
cluster: {kubernetes: $kubernetes, etcd: 3.5.16}
load:
  - informers: {count: 90, objects: 20, size: 900000}
steps:
  - limit-memory: {node: control-planes, mib: 1100}
  - restart: {node: cp-1, component: kube-apiserver}
  - observe: 20s
invariants:
  - no-crash-loop: {maxExits: 0}
variants:
  broken:
    params: {kubernetes: 1.32.3}
    expect: {violated: [no-crash-loop]}
  fixed:
    params: {kubernetes: 1.33.4}
