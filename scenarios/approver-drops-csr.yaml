apiVersion: rollproof/v1
kind: Scenario
name: approver-drops-csr
description: |
  An approver sees a serving CSR before the node's Machine exists, and never looks again.

  Reported (Red Hat bug 1940972; openshift/cluster-machine-approver, PR 118): the CSR stayed pending until the kubelet
  gave up on it after 15 minutes and made another.

  A small real controller stands in for OpenShift's machine approver. The kubelet and the signer are Kubernetes' own.
params:
  kubernetes: 1.34.3
  lookAgain: false
  deadline: 15m
cluster:
  driver: native
  kubernetes: $kubernetes
  controlPlanes: 1
  kubeletCertificates: client-and-serving-csr
  controllers:
    approver:
      standIn: machine-approver
      args: ["--look-again=${lookAgain}"]
      apply: {apiVersion: machine.rollproof.local/v1, kind: Machine, metadata: {name: csr-probe}}
steps:
  - join: {node: worker-1, wait: false}
  - wait: {log: {node: approver, matches: there is no Machine worker-1}}
  - apply: {apiVersion: machine.rollproof.local/v1, kind: Machine, metadata: {name: worker-1}}
invariants:
  - csr-approved: {within: $deadline, probes: [client, serving]}
  - nodes-ready
  - api-available
  - no-crash-loop
variants:
  broken:
    description: The approver goes on approving other CSRs, and the Node is Ready, but its kubelet cannot serve.
    tags: [nightly]
    params: {lookAgain: false}
    expect: {violated: [csr-approved]}
  fixed:
    description: The approver tries again until the Machine is there.
    params: {lookAgain: true}
