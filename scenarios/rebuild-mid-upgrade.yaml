apiVersion: rollproof/v1
kind: Scenario
name: rebuild-mid-upgrade
description: |
  A control plane loses its etcd member mid-upgrade, and answers 429 for as long as it lives.

  Reported (sylva-projects/sylva-core, September 2024): one of three control planes had been replaced, and the next was
  drained and its member removed. Controllers then got 429 for their leases, none became leader, and the old machine was
  never deleted. It happened on some runs only. The report reaches no conclusion.

  Inferred: the apiserver, which uses its own member alone, outlived that member. It still accepted connections,
  requests piled up in it, and clients on kept connections never left. `foreign-etcd-ca` is the other cause that fits.

  Small limits stand in for a large cluster's load, and `load` for its operators. A balancer that checks only the port
  stands in for the `kubernetes` Service. All variants have the same.
params:
  from: 1.33.4
  to: 1.34.3
  driver: native
  stopApiserverFirst: false
  gap: 45s # between the member's removal and the node's stop
cluster:
  driver: $driver
  kubernetes: $from
  etcd: 3.5.16
  controlPlanes: 3
  etcdEndpoints: local
  balancer: {check: tcp}
  flags:
    kube-apiserver: [--max-requests-inflight=20, --max-mutating-requests-inflight=10]
load:
  - controllers: 60
steps:
  - upgrade: {to: $to, strategy: replace, nodes: [cp-1]}
  - preflight: cp-2
  - move-leadership: cp-2
  - drain: {node: cp-2, balancer: false}
  - stop: {node: cp-2, components: [kube-scheduler, kube-controller-manager, kube-apiserver]}
    if: $stopApiserverFirst
  - remove-member: cp-2
  - observe: $gap
  - stop: cp-2
  - delete-node: cp-2
invariants:
  - no-429-storm
  - leader-elected: {within: 35s}
  - etcd-quorum
variants:
  broken:
    params: {stopApiserverFirst: false}
    expect: {violated: [no-429-storm, leader-elected]}
  fixed:
    description: The apiserver stops before its member is removed.
    tags: [nightly]
    params: {stopApiserverFirst: true}
  racy:
    description: The seed draws the gap, so only some runs fail.
    tags: [nightly]
    params:
      gap: {range: [0s, 25s]}
    expect: any
