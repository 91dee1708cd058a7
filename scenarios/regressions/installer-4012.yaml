apiVersion: rollproof/v1
kind: Scenario
name: installer-4012
description: |
  A balancer that checks only the port goes on sending requests to an apiserver that is stopping, and says so.

  Report: https://github.com/openshift/installer/pull/4012
tags: [nightly, regression]
params:
  check: tcp
  kubernetes: 1.34.3
quiet: true
cluster:
  kubernetes: $kubernetes
  etcd: 3.5.16
  balancer: {check: $check}
  flags:
    kube-apiserver: [--shutdown-delay-duration=30s]
steps:
  - signal: {node: cp-1, component: kube-apiserver, signal: TERM}
  - guard: {request: {path: /readyz, to: cp-1, status: 500}, within: 3s}
  # The balancer takes its backends in turn, and drops one after two failed checks, a second apart.
  - expect: {request: {path: /readyz, times: 30}, within: 8s}
  - guard: {request: {path: /livez, to: cp-1}, within: 2s} # its port was open all the while
invariants:
  - expectations: {name: avoids-a-stopping-apiserver}
variants:
  broken:
    params: {check: tcp}
    expect: {violated: [avoids-a-stopping-apiserver]}
  fixed:
    params: {check: readyz}
