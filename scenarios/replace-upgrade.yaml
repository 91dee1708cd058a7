apiVersion: rollproof/v1
kind: Scenario
name: replace-upgrade
description: |
  Upgrade by replacing every node, in Cluster API's order, with a pod on a worker.
  That order removes a node's etcd member before it stops the node, so requests on kept connections to that node fail
  for a moment.
params:
  from: 1.33.4
  to: 1.34.3
  via: []
  etcd: null # kubeadm's, for each version
  maxSurge: 1
cluster:
  driver: native
  kubernetes: $from
  etcd: $etcd
  controlPlanes: 3
  workers: 1
  kubeletCertificates: client-csr
steps:
  - apply:
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: app}
      spec:
        selector: {matchLabels: {app: app}}
        template:
          metadata: {labels: {app: app}}
          spec:
            containers: [{name: app, image: "rollproof.local/busybox:1"}]
  - &pod-runs
    wait:
      # Not the Deployment's status, which is stale while the controller-manager has no leader.
      request:
        path: /api/v1/namespaces/default/pods?fieldSelector=status.phase%3DRunning
        matches: '"name": ?"app-'
  - upgrade:
      to: $to
      via: $via
      strategy: replace
      maxSurge: $maxSurge
  - *pod-runs
invariants:
  - api-available: {maxOutage: 10s}
  - standard
  - upgrade-complete: {within: 5m}
variants:
  surge-1:
    description: Each new node joins before the old one leaves.
    params: {maxSurge: 1}
  surge-0:
    description: Each old node leaves first, so the cluster runs on two members in between.
    tags: [nightly]
    params: {maxSurge: 0}
