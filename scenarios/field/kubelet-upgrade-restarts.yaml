apiVersion: rollproof/v1
kind: Scenario
name: kubelet-upgrade-restarts
description: |
  A kubelet that goes from 1.30 to 1.31 without a drain restarts every container on its node.

  Report: https://github.com/kubernetes/kubernetes/issues/129385
tags: [nightly, field]
params: {from: 1.30.3, to: 1.31.4}
cluster:
  kubernetes: 1.32.3
  etcd: 3.5.16
  controlPlanes: 1
  workers: 1
  versions: {kubelet: $from}
steps:
  - apply:
      apiVersion: apps/v1
      kind: StatefulSet
      metadata: {name: db}
      spec:
        serviceName: db
        selector: {matchLabels: {app: db}}
        template:
          metadata: {labels: {app: db}}
          spec: {containers: [{name: db, image: "rollproof.local/busybox:1"}]}
  - restart: {node: worker-1, component: kubelet, version: $to}
  - observe: 15s
invariants: [standard]
variants:
  broken:
    params: {from: 1.30.3, to: 1.31.4}
    expect: {violated: [workloads-undisturbed]}
  fixed:
    params: {from: 1.31.4, to: 1.32.3}
