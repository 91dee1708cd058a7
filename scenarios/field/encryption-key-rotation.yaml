apiVersion: rollproof/v1
kind: Scenario
name: encryption-key-rotation
description: |
  One apiserver starts to write Secrets with a new key before its peers can read that key.

  Report: https://github.com/k3s-io/k3s/issues/13598
tags: [nightly, field]
params:
  staged: false
  # Made up, and 32 bytes long.
  old: "{name: old, secret: MTExMTExMTExMTExMTExMTExMTExMTExMTExMTExMTE=}"
  new: "{name: new, secret: MjIyMjIyMjIyMjIyMjIyMjIyMjIyMjIyMjIyMjIyMjI=}"
cluster:
  kubernetes: 1.34.3
  etcd: 3.5.16
  flags:
    kube-apiserver: [--encryption-provider-config=/etc/kubernetes/keys.yaml]
  files:
    - path: /etc/kubernetes/keys.yaml
      content: |
        apiVersion: apiserver.config.k8s.io/v1
        kind: EncryptionConfiguration
        resources: [{resources: [secrets], providers: [{aescbc: {keys: [${old}]}}]}]
steps:
  - if: $staged
    upgrade:
      to: 1.34.3
      components: [kube-apiserver]
      files:
        path: /etc/kubernetes/keys.yaml
        content: |
          apiVersion: apiserver.config.k8s.io/v1
          kind: EncryptionConfiguration
          resources: [{resources: [secrets], providers: [{aescbc: {keys: [${old}, ${new}]}}]}]
  - upgrade:
      to: 1.34.3
      components: [kube-apiserver]
      # As an operator who looks at the first node before going on.
      faults: [{at: {node: cp-1, phase: ready}, hold: true, do: {observe: 12s}}]
      files:
        path: /etc/kubernetes/keys.yaml
        content: |
          apiVersion: apiserver.config.k8s.io/v1
          kind: EncryptionConfiguration
          resources: [{resources: [secrets], providers: [{aescbc: {keys: [${new}, ${old}]}}]}]
invariants: [read-after-write, api-available, upgrade-complete]
variants:
  broken:
    params: {staged: false}
    expect: {violated: [read-after-write]}
  fixed:
    params: {staged: true}
