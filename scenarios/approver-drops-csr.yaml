apiVersion: rollproof/v1
kind: Scenario
name: approver-drops-csr
description: |
  An approver sees a serving CSR before the node's Machine exists, and never looks again.

  Reported (Red Hat bug 1940972; openshift/cluster-machine-approver, PR 118): the CSR stayed pending until the kubelet
  gave up on it after 15 minutes and made another.

  A small real controller stands in for OpenShift's machine approver. The kubelet and the signer are Kubernetes' own.
  `approver` takes the binary of the real one in its place. That one needs Kubernetes 1.26 or older, and looks at every
  CSR again after 10 minutes, so give it a shorter `deadline`.
params:
  kubernetes: 1.34.3
  lookAgain: false
  deadline: 15m
  speed: 1
  approver: null
cluster:
  driver: native
  speed: $speed
  kubernetes: $kubernetes
  etcd: 3.5.16
  controlPlanes: 1
  kubeletCertificates: client-and-serving-csr
  controllers:
    approver:
      standIn: machine-approver
      standInArgs: ["--look-again=${lookAgain}"]
      binary: $approver
      # Each Machine is there twice: the stand-in reads its own kind, and the real approver reads OpenShift's.
      apply:
        - {apiVersion: machine.rollproof.local/v1, kind: Machine, metadata: {name: csr-probe}}
        - apiVersion: apiextensions.k8s.io/v1
          kind: CustomResourceDefinition
          metadata: {name: machines.machine.openshift.io}
          spec:
            group: machine.openshift.io
            scope: Namespaced
            names: {plural: machines, kind: Machine}
            versions:
              - name: v1beta1
                served: true
                storage: true
                schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
        - apiVersion: machine.openshift.io/v1beta1
          kind: Machine
          metadata: {name: csr-probe}
          status: {nodeRef: {name: csr-probe}, addresses: [{type: Hostname, address: csr-probe}]}
steps:
  - join: {node: worker-1, wait: false}
  - wait: {log: {node: approver, matches: 'there is no Machine worker-1|No target machine for node "worker-1"'}}
  - request: {path: /api/v1/nodes/worker-1, id: worker}
  - apply:
      - {apiVersion: machine.rollproof.local/v1, kind: Machine, metadata: {name: worker-1}}
      - apiVersion: machine.openshift.io/v1beta1
        kind: Machine
        metadata: {name: worker-1}
        status:
          nodeRef: {name: worker-1}
          addresses:
            - {type: Hostname, address: worker-1}
            - {type: InternalIP, address: "{{worker.status.addresses.0.address}}"}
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
