apiVersion: rollproof/v1
kind: Scenario
name: kubernetes-91073
description: |
  A client that moves to an older apiserver asks for ever for a version which that one's cache will not reach.

  The cache of a resource that nobody writes stays at the revision at which its apiserver started. The client is a scheduler.

  Report: https://github.com/kubernetes/kubernetes/issues/91073
tags: [nightly, regression]
params:
  kubernetes: 1.18.4
quiet: true
cluster: {kubernetes: $kubernetes, controllersVia: balancer, audit: true}
steps:
  - keep-down: {node: control-planes, component: [kube-controller-manager, kube-scheduler], id: idle}
  - keep-down: {node: cp-3, component: kube-apiserver}
  - keep-down: {node: [cp-2, cp-3], component: kube-scheduler}
  - keep-down: {node: control-planes, component: kube-controller-manager}
  - restart: {node: cp-2, component: kube-apiserver, grace: 0s}
  - wait: {ready: {node: cp-2, component: kube-apiserver}}
  - balancer-pin: {node: cp-2, id: younger}
  - heal: idle
  - wait: {log: {node: cp-1, component: kube-scheduler, matches: "[Aa]ttempting to acquire leader lease"}}
  - guard: {log: {node: cp-2, audit: {user: "system:kube-scheduler", verb: list, resource: nodes}}, since: younger}
  - observe: 2s # for its other lists, and its watches
  - keep-down: {node: cp-2, component: kube-apiserver}
  # The client lists again only after the balancer has taken a watch and dropped it.
  - wait: {log: {node: cp-1, component: kube-scheduler, matches: '\*v1.Node\b.*very short watch'}, within: 30s}
  - heal: younger
  - guard: {log: {node: cp-1, audit: {user: "system:kube-scheduler", verb: list, resource: nodes, status: 504}}, since: younger, within: 30s}
  # A client tries the same request ten times, for 4 s each, before it looks at the error.
  - expect: {log: {node: cp-1, audit: {user: "system:kube-scheduler", verb: list, resource: nodes, status: 200}}, within: 60s}
invariants:
  - expectations: {name: client-recovers}
variants:
  broken:
    params: {kubernetes: 1.18.4}
    expect: {violated: [client-recovers]}
  fixed:
    params: {kubernetes: 1.18.8}
