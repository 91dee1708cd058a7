apiVersion: rollproof/v1
kind: Scenario
name: expired-loopback-cert
description: |
  An apiserver that has run for a year cannot connect to itself, and fails writes while it says that it is ready.

  It makes a certificate for its own loopback client at each start, and keeps it in memory. That lasts one year up to
  1.32.3, and three in 1.33.4. Nothing shows until the loopback connection is cut. Then its informers go stale, and
  every write fails for which admission calls the apiserver itself. The observers' namespace has a ResourceQuota, as a
  tenant's would, so theirs are such writes.

  No outage report is behind this. It is the same jump of the clock as in expired-probe-certs.
tags: [nightly]
params:
  kubernetes: 1.32.3
cluster:
  driver: native
  kubernetes: $kubernetes
  etcd: 3.5.16
  controlPlanes: 1
  certificates: {lifetimes: 10y}
steps:
  - apply:
      apiVersion: v1
      kind: ResourceQuota
      metadata: {name: tenant, namespace: rollproof}
      spec: {hard: &limits {configmaps: 100k}}
  # Writes are refused until it has a status, and the controller-manager may still be starting.
  - patch:
      kind: ResourceQuota
      namespace: rollproof
      name: tenant
      subresource: status
      merge: {status: {hard: *limits, used: {configmaps: "0"}}}
  # A controller-manager that loses its connection while it starts exits, and starts all over again.
  - wait:
      metric:
        component: kube-controller-manager
        series: workqueue_work_duration_seconds_count
        labels: {name: resourcequota_primary}
        min: 1
  - clock: 366d
    id: a-year
  - wait: {fired: a-year}
  - reset: {node: cp-1, peers: cp-1, ports: 6443}
    id: reconnect
  # Its informers all list again now, which slows writes for a second or two. The verdict is about what follows.
  - observe: 10s
invariants:
  - api-available: {maxOutage: 5s}
  - etcd-quorum
  - command: {name: says-ready, node: cp-1, run: "curl -skf https://localhost:6443/readyz"}
    window: {after: reconnect} # which would cut this connection too
variants:
  broken:
    params: {kubernetes: 1.32.3}
    expect: {violated: [api-available]}
  fixed:
    params: {kubernetes: 1.33.4}
