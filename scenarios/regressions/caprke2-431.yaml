apiVersion: rollproof/v1
kind: Scenario
name: caprke2-431
description: |
  A node's etcd member is removed before the node is drained. Its apiserver stops working, and the drain never ends.

  The steps follow the provider's order on a kubeadm cluster, whose kubelets also use their own node's apiserver. The provider
  itself is not run.

  Report: https://github.com/rancher/cluster-api-provider-rke2/issues/431
tags: [nightly, regression]
params:
  removeFirst: true
  kubernetes: 1.34.3
cluster: {driver: kind, kubernetes: $kubernetes, startTimeout: 10m}
steps:
  - apply:
      apiVersion: v1
      kind: Pod
      metadata: {name: tenant}
      spec: {nodeName: cp-3, containers: [{name: main, image: "rollproof.local/busybox:1"}]}
  - wait: {object: {kind: Pod, name: tenant, condition: Ready}}
  - move-leadership: cp-3
  - remove-member: {node: cp-3, if: $removeFirst}
  - wait: {request: {path: /readyz, to: cp-3, status: 500}, if: $removeFirst}
  - drain: {node: cp-3, timeout: 45s}
  - remove-member: {node: cp-3, unless: $removeFirst}
invariants:
  - upgrade-complete
variants:
  broken:
    params: {removeFirst: true}
    expect: {violated: [upgrade-complete]}
  fixed:
    params: {removeFirst: false}
