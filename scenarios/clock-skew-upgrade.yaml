apiVersion: rollproof/v1
kind: Scenario
name: clock-skew-upgrade
description: Upgrade three control planes in place, while their clocks are some minutes apart.
tags: [nightly]
params:
  from: 1.33.4
  to: 1.34.3
  ahead: 3m
  behind: 2m
cluster:
  driver: native
  kubernetes: $from
  etcd: 3.5.16
  controlPlanes: 3
steps:
  - clock: {node: cp-1, by: $ahead}
    id: ahead
  - clock: {node: cp-2, by: "-${behind}"}
    id: behind
  - wait: {fired: ahead}
  - wait: {fired: behind}
  - upgrade: {to: $to}
invariants:
  - api-available: {maxOutage: 5s, maxFailed: 0}
  - standard
  - certs-valid
  - probes-pass
  - upgrade-complete: {within: 5m}
