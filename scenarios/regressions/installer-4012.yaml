apiVersion: rollproof/v1
kind: Scenario
name: installer-4012
description: |
  A balancer that checks only the port sends requests to an apiserver that is starting or stopping.

  The apiservers are rolled with nobody to tell the balancer.

  Report: https://github.com/openshift/installer/pull/4012
tags: [nightly, regression]
params:
  check: tcp
  kubernetes: 1.34.3
cluster:
  kubernetes: $kubernetes
  balancer: {check: $check}
  flags:
    kube-apiserver: [--shutdown-delay-duration=4s]
steps:
  - upgrade: {to: $kubernetes, components: [kube-apiserver], drainBalancer: false}
invariants:
  - api-available: {maxFailed: 0}
variants:
  broken:
    params: {check: tcp}
    expect: {violated: [api-available]}
  fixed:
    params: {check: readyz}
