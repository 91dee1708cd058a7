apiVersion: rollproof/v1
kind: Scenario
name: bootstrap-vanishes
description: |
  The bootstrap apiserver vanishes under a controller's watches, and a joining node's CSR waits.

  Reported (Red Hat bug 1940972, OpenShift 4.6 to 4.8): the machine controller was watching through a balancer, on the
  bootstrap node's apiserver, when the installer removed that node uncleanly. Nothing was reconciled for 15 minutes.

  Inferred: its HTTP/2 connection was dead, and client-go sends no health pings before 1.19. The real
  controller-manager stands in for the machine controller, as the watcher and as the approver.

  Two settings would hide the bug, and are off in both variants. With leader election, a controller that cannot renew
  exits and starts afresh. With an idle timeout, the balancer cuts the dead connection.
params:
  kubernetes: 1.18.8
  deadline: 15m
  speed: 1
cluster:
  driver: native
  speed: $speed
  kubernetes: $kubernetes
  # Without leader election there can be only one controller-manager.
  controlPlanes: 1
  bootstrap: true
  controllersVia: balancer
  kubeletCertificates: client-csr
  flags:
    kube-controller-manager: [--leader-elect=false]
steps:
  # It has started, and has worked on a CSR.
  - wait:
      metric:
        node: cp-1
        component: kube-controller-manager
        series: workqueue_work_duration_seconds_count
        labels: {name: certificate}
        min: 1
  - hand-over
  - remove-bootstrap:
      how: vanish
      clients: {node: cp-1, component: kube-controller-manager}
  - join: {node: worker-1, wait: false}
invariants:
  - csr-approved: {within: $deadline}
  - nodes-ready: {within: $deadline}
  - etcd-quorum
  - no-lost-writes
variants:
  broken:
    description: The controller-manager waits on its dead connection, and so the worker cannot join.
    tags: [nightly]
    params: {kubernetes: 1.18.8}
    expect: {violated: [csr-approved, nodes-ready]}
  fixed:
    description: Health pings end the connection after 45 s.
    tags: [nightly]
    params: {kubernetes: 1.20.3}
