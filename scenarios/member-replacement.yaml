apiVersion: rollproof/v1
kind: Scenario
name: member-replacement
description: |
  A dead etcd member is replaced, and its address stays in every apiserver's --etcd-servers.

  Reported (Red Hat, OpenShift 4.5.15, February 2021): the member was removed by the book, and its address stayed among
  the endpoints. The analysis found that harmless alone; `apf-seat-leak` is what it suspected of the outage.
tags: [nightly]
params:
  kubernetes: 1.34.3
  updateEndpoints: false
cluster:
  kubernetes: $kubernetes
  etcd: 3.5.16
  controlPlanes: 3
  etcdEndpoints: all
steps:
  - id: replacement
    sequence:
      - crash: cp-3
      - remove-member: cp-3
      - delete-node: cp-3
      - join: cp-4
      - promote: cp-4
      - update-endpoints:
        if: $updateEndpoints
invariants:
  # They disagree during any replacement, for as long as the machine needs. What counts is how it leaves them.
  - etcd-members-match: {within: 10s, window: {after: replacement}}
  - etcd-quorum
  - no-lost-writes
  - upgrade-complete
variants:
  broken:
    params: {updateEndpoints: false}
    expect: {violated: [etcd-members-match]}
  fixed:
    description: The apiservers are restarted, one at a time, with the members as they are now.
    params: {updateEndpoints: true}
