apiVersion: rollproof/v1
kind: Scenario
name: own-controller
description: Does my operator notice that its apiserver has vanished?
params:
  watchSeconds: 0
cluster:
  kubernetes: 1.34.3
  controlPlanes: 1
  bootstrap: true
  controllers:
    acknowledger:
      binary: ./acknowledger.sh
      args: [$watchSeconds]
      namespace: shop
      clusterRole: edit
      apply: {apiVersion: v1, kind: ConfigMap, metadata: {name: before, namespace: shop}}
steps:
  - wait: {object: {kind: ConfigMap, namespace: shop, name: before, field: metadata.labels.acknowledged}}
  - hand-over
  - remove-bootstrap: {how: vanish, clients: acknowledger}
  - apply: {apiVersion: v1, kind: ConfigMap, metadata: {name: after, namespace: shop}}
    id: order
invariants:
  - object:
      of: {kind: ConfigMap, namespace: shop, name: after, field: metadata.labels.acknowledged}
      within: 30s
      window: {after: order}
  - no-crash-loop
variants:
  trusting:
    description: It waits on its dead watch.
    params: {watchSeconds: 0}
    expect: {violated: [object]}
  wary:
    description: It gives each watch 20 s.
    params: {watchSeconds: 20}
