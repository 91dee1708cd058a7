apiVersion: rollproof/v1
kind: Scenario
name: pdb-unready-pod
description: |
  A pod that is never ready uses up its disruption budget, so its node's drain never ends.

  Report: https://github.com/kubernetes/kubernetes/issues/72320
tags: [nightly, field]
params: {policy: IfHealthyBudget}
cluster:
  kubernetes: 1.34.3
  etcd: 3.5.16
  controlPlanes: 1
  workers: 1
  versions: {kubelet: 1.33.4}
steps:
  - apply:
      - apiVersion: apps/v1
        kind: Deployment
        metadata: {name: sick}
        spec:
          selector: {matchLabels: {app: sick}}
          template:
            metadata: {labels: {app: sick}}
            spec:
              containers:
                - {name: sick, image: "rollproof.local/busybox:1", readinessProbe: {exec: {command: ["false"]}}}
      - apiVersion: policy/v1
        kind: PodDisruptionBudget
        metadata: {name: sick}
        spec: {minAvailable: 1, unhealthyPodEvictionPolicy: $policy, selector: {matchLabels: {app: sick}}}
  - wait: {request: {path: "/api/v1/namespaces/default/pods?fieldSelector=status.phase%3DRunning", matches: sick-}}
  - upgrade: {to: 1.34.3, nodes: [worker-1], timeout: 25s}
invariants: [upgrade-complete]
variants:
  broken:
    params: {policy: IfHealthyBudget}
    expect: {violated: [upgrade-complete]}
  fixed:
    params: {policy: AlwaysAllow}
