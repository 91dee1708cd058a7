apiVersion: rollproof/v1
kind: Scenario
name: kubernetes-88911
description: |
  An apiserver that has been told to stop goes on saying that it is ready, so a balancer gets no warning.

  Report: https://github.com/kubernetes/kubernetes/issues/88911
tags: [nightly, regression]
params:
  kubernetes: 1.17.2
cluster:
  kubernetes: $kubernetes
  controlPlanes: 1
  flags:
    kube-apiserver: [--shutdown-delay-duration=10s]
steps:
  - signal: {node: cp-1, component: kube-apiserver, signal: TERM}
  - expect: {request: {path: /readyz, to: cp-1, status: 500}, within: 3s}
  - guard: {request: {path: /livez, to: cp-1}, within: 2s} # it was still serving
invariants:
  - expectations: {name: warns-of-its-stop}
variants:
  broken:
    params: {kubernetes: 1.17.2}
    expect: {violated: [warns-of-its-stop]}
  fixed:
    params: {kubernetes: 1.17.5}
