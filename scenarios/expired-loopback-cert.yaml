apiVersion: rollproof/v1
kind: Scenario
name: expired-loopback-cert
description: |
  An apiserver that has run for a year cannot connect to itself, and fails writes while it says that it is ready.

  It makes a certificate for its own loopback client at each start, and keeps it in memory. That lasts one year up to
  1.32.3, and three in 1.33.4. Nothing shows until the loopback connection is cut.

  No outage report is behind this. It is the same jump of the clock as in expired-probe-certs.
tags: [nightly]
params:
  kubernetes: 1.32.3
cluster:
  driver: native
  kubernetes: $kubernetes
  controlPlanes: 1
  certificates: {lifetimes: 10y}
steps:
  - clock: 366d
    id: a-year
  - wait: {fired: a-year}
  - reset: {node: cp-1, peers: cp-1, ports: 6443}
  # Admission asks the apiserver itself for a namespace's quotas, and remembers the answer for 30 s.
  - observe: 40s
invariants:
  - api-available: {maxOutage: 5s}
  - etcd-quorum
  - no-lost-writes
variants:
  broken:
    params: {kubernetes: 1.32.3}
    expect: {violated: [api-available]}
  fixed:
    params: {kubernetes: 1.33.4}
