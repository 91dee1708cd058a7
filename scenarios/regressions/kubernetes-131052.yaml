apiVersion: rollproof/v1
kind: Scenario
name: kubernetes-131052
description: |
  One open watch holds up an apiserver's stop for a minute, unless a flag lets it end its watches.

  Report: https://github.com/kubernetes/kubernetes/issues/131052
tags: [nightly, regression]
params:
  grace: null
  kubernetes: 1.29.4
quiet: true
cluster:
  kubernetes: $kubernetes
  controlPlanes: 1
  flags:
    kube-apiserver: {shutdown-watch-termination-grace-period: $grace}
steps:
  - keep-down: {node: cp-1, component: [kube-controller-manager, kube-scheduler]} # and with them, their watches
  - watch: {path: /api/v1/configmaps, to: cp-1}
  - keep-down: {node: cp-1, component: kube-apiserver, grace: 20s, id: stop}
invariants:
  - timing: {name: stops-promptly, of: stop, max: 15s}
variants:
  broken:
    params: {grace: null}
    expect: {violated: [stops-promptly]}
  fixed:
    params: {grace: 5s}
