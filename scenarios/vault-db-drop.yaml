apiVersion: rollproof/v1
kind: Scenario
name: vault-db-drop
description: |
  Vault loses its database while it restores leases and seals itself, so a rebooted node cannot rejoin.

  Reported (a Platform9 knowledge-base article, Edge Cloud 5.6): Vault's connection to its database timed out during the
  lease restore, and it shut its core down. A rebooted node had lost its certificates and stuck at getting new ones.
  Restarting Vault cured it.

  Inferred: the query was lost on the way. TCP gives up on it after about 15 minutes, as in the report, and a reset stands
  in for that wait. MariaDB stands in for Percona, and a shell script for the node's enrolment.
tags: [nightly]
params:
  kubernetes: 1.34.3
  vault: 1.21.4
  keepCertificates: false
  restartVault: false
cluster:
  driver: native
  kubernetes: $kubernetes
  etcd: 3.5.16
  controlPlanes: 1
  workers: 1
  kubeletCertificates: vault
  vault: {version: $vault, keepCertificates: $keepCertificates}
steps:
  - restart: vault
  - drop-on: {node: vault, peers: database, text: sys/expire/id/%}
    id: lease-scan
  - unseal
  - wait: {fired: lease-scan}
  - reset: {node: vault, peers: database}
  - wait: {log: {node: vault, matches: vault is sealed}}
  - heal: lease-scan
  - reboot: worker-1
  - unless: $keepCertificates
    wait: {log: {node: worker-1, matches: cannot get a certificate from Vault.*sealed}}
  - if: $restartVault
    sequence: [{restart: vault}, unseal]
invariants:
  - vault-available: {within: 40s}
  - nodes-ready: {within: 20s}
  - api-available
variants:
  broken:
    params: {restartVault: false}
    expect: {violated: [vault-available, nodes-ready]}
  fixed:
    params: {restartVault: true}
  cached-certs:
    description: A node that still has its certificate needs no Vault.
    params: {keepCertificates: true}
    expect: {violated: [vault-available]}
