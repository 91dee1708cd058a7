apiVersion: rollproof/v1
kind: Scenario
name: sa-key-per-node
description: |
  One control plane signs tokens with a key that its peers do not know, so a new token works on one apiserver in three.

  Unlike in the report, that node still trusts the shared key, as it would in the middle of a rollout.

  Report: https://github.com/kubernetes/kops/issues/9531
tags: [nightly, field]
params: {trusted: false}
cluster: {kubernetes: 1.33.4, etcd: 3.5.16}
steps:
  - {rotate-signing-key: {stage: trust, restart: false}, if: $trusted}
  - rotate-signing-key: {stage: sign, node: cp-3, restart: false}
  - upgrade: {to: 1.34.3}
invariants: [standard]
variants:
  broken:
    params: {trusted: false}
    expect: {violated: [credentials-work]}
  fixed:
    params: {trusted: true}
