apiVersion: rollproof/v1
kind: Scenario
name: ca-rotation-forgets-kubelet
description: |
  The cluster's CA is replaced, and a worker that was never told to trust the new one loses its Node.

  Report: https://github.com/rancher/rancher/issues/25125
tags: [nightly, field]
params: {trusting: [cp-1]}
cluster: {kubernetes: 1.34.3, etcd: 3.5.16, controlPlanes: 1, workers: 1}
steps:
  - rotate-ca: {stage: trust, node: $trusting}
  - rotate-ca: {stage: sign, node: cp-1}
invariants:
  - nodes-ready: {within: 20s}
  - credentials-work
variants:
  broken:
    params: {trusting: [cp-1]}
    expect: {violated: [nodes-ready]}
  fixed:
    params: {trusting: [cp-1, worker-1]}
