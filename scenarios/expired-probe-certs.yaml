apiVersion: rollproof/v1
kind: Scenario
name: expired-probe-certs
description: |
  A year on, the certificates that controller-manager and scheduler made for themselves freeze an upgrade.

  Reported (rancher/rancher 41125, RKE2 1.24): upgrades hung on the probes of both components, though both worked.
  Restarts did nothing. Deleting the certificates and restarting the components cured it.

  A small real client stands in for Rancher's node agent. The other certificates last ten years here, which stands in for
  RKE2's renewal of them. Each node fails by itself, so one control plane shows it.
params:
  from: 1.33.4
  to: 1.34.3
  controlPlanes: 1
  deleteCertificates: false
  restart: false
cluster:
  driver: native
  kubernetes: $from
  etcd: 3.5.16
  controlPlanes: $controlPlanes
  certificates:
    lifetimes: 10y
    selfSigned: &components [kube-controller-manager, kube-scheduler]
steps:
  - clock: 366d
    id: a-year
  - wait: {fired: a-year}
  - wait: {log: {component: node-agent, matches: certificate expired}}
  - if: $deleteCertificates
    delete-file:
      node: control-planes
      path:
        - /var/lib/self-signed/kube-controller-manager.crt
        - /var/lib/self-signed/kube-controller-manager.key
        - /var/lib/self-signed/kube-scheduler.crt
        - /var/lib/self-signed/kube-scheduler.key
  - if: $restart
    sequence:
      - restart: {node: control-planes, component: *components}
      - wait: {ready: {component: *components}}
  - upgrade: {to: $to, waitForProbes: true, timeout: 30s}
invariants:
  - probes-pass: {within: 20s}
  - upgrade-complete
  - leader-elected
variants:
  broken:
    params: {deleteCertificates: false, restart: false}
    expect: {violated: [probes-pass, upgrade-complete]}
  restart-only:
    description: A component that finds its expired certificate keeps it.
    tags: [nightly]
    params: {restart: true}
    expect: {violated: [probes-pass, upgrade-complete]}
  fixed:
    tags: [nightly]
    params: {deleteCertificates: true, restart: true}
