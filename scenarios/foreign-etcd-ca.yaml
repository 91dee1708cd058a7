apiVersion: rollproof/v1
kind: Scenario
name: foreign-etcd-ca
description: |
  A new control plane gets its etcd certificates from another CA, and the upgrade never ends.

  Reported (sylva-projects/sylva-core, September 2024): during a stuck replacement, etcd logged rejected connections with
  `tls: bad certificate` throughout.

  Inferred: the provider had issued the new member's certificates from another CA than the cluster's.
  `rebuild-mid-upgrade` is the other cause that fits.
tags: [nightly]
params:
  from: 1.33.4
  to: 1.34.3
  ca: foreign
cluster:
  kubernetes: $from
  etcd: 3.5.16
  controlPlanes: 3
steps:
  - upgrade:
      to: $to
      strategy: replace
      nodes: [cp-1]
      timeout: 60s
      faults:
        - at: {node: cp-4, phase: provisioned}
          do:
            issue-certificates: {node: cp-4, of: etcd, ca: $ca}
invariants:
  - upgrade-complete
  - log: {name: no-bad-certificate, component: etcd, matches: "tls: bad certificate"}
  - api-available: {maxOutage: 10s}
  - etcd-quorum
variants:
  broken:
    params: {ca: foreign}
    expect: {violated: [upgrade-complete, no-bad-certificate]}
  fixed:
    description: The certificates come from the cluster's own CA.
    params: {ca: cluster}
