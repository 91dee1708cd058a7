apiVersion: rollproof/v1
kind: Scenario
name: cut-off-mid-upgrade
description: While cp-1 is stopped for its upgrade, cp-2 is cut off, and etcd loses its quorum.
tags: []
params: {}
cluster:
  driver: native
  kubernetes: 1.33.4
  etcd: 3.4.23
  controlPlanes: null
  members: null
  workers: 0
  bootstrap: false
  kubeletCertificates: issued
  certificates:
    lifetimes:
      default: null
      authority: null
      etcd: null
      apiserver: null
      controllers: null
      kubelet: null
    selfSigned: []
  vault: null
  controllers: {}
  images: {}
  kindConfig: null
  external: null
  etcdEndpoints: local
  controllersVia: local
  balancer:
    check: readyz
    idleTimeout: null
  versions: {}
  flags: {}
  nodes: {}
  ignoreSkew: false
  startTimeout: 3m
load: []
steps:
- upgrade:
    to: 1.34.3
    etcd: 3.5.16
    via: []
    strategy: in-place
    maxSurge: null
    nodes:
    - cp-1
    components: []
    ignoreSkew: false
    drainBalancer: true
    updateEndpoints: true
    onFailure: stop
    faults:
    - at:
        phase: stopped
        node: cp-1
      when: null
      after: null
      hold: true
      do:
      - partition:
          node:
          - cp-2
          peers: []
          direction: both
          ports: []
        for: 7s
    stopTimeout: null
    timeout: 3m
    waitForProbes: false
faults: []
invariants:
- api-available:
    maxOutage: 5s
    maxFailed: null
  optional: false
- etcd-quorum:
    within: 5s
  optional: false
- no-lost-writes:
    maxLost: 0
  optional: false
- upgrade-complete:
    within: 10m
  optional: false
expect:
  violated:
  - api-available
  - etcd-quorum
