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
  schedulerFlags: [] # from 1.35, --feature-gates=WatchListClient=false, or the client does not list
  answers: [200, 504] # to the first list; etcd keeps the caches of later releases up to date
quiet: true
cluster:
  kubernetes: $kubernetes
  controllersVia: balancer
  balancer: {check: tcp}
  audit: true
  flags: {kube-scheduler: $schedulerFlags}
steps:
  - keep-down: {node: control-planes, component: [kube-controller-manager, kube-scheduler], id: idle}
  - keep-down: {node: cp-3, component: kube-apiserver}
  - keep-down: {node: [cp-2, cp-3], component: kube-scheduler}
  - keep-down: {node: control-planes, component: kube-controller-manager}
  - restart: {node: cp-2, component: kube-apiserver, grace: 0s}
  - wait: {ready: {node: cp-2, component: kube-apiserver}}
  - balancer-pin: {node: cp-2, id: younger}
  - heal: idle
  - guard: {log: {node: cp-2, audit: {user: "system:kube-scheduler", verb: list, resource: nodes}}, since: younger, within: 30s}
  - observe: 2s # for its other lists, and its watches
  # A client of any release lists again once its watch has been refused.
  - restart: {node: cp-2, component: kube-apiserver, grace: 0s, flags: [--authorization-mode=Node]}
  - guard: {log: {node: cp-2, audit: {user: "system:kube-scheduler", verb: list, resource: nodes, status: 403}}, within: 60s}
  - keep-down: {node: cp-2, component: kube-apiserver}
  - heal: younger
  - guard: {log: {node: cp-1, audit: {user: "system:kube-scheduler", verb: list, resource: nodes, status: $answers}}, since: younger, within: 30s}
  # A client tries the same request ten times, for 4 s each, before it looks at the error.
  - expect: {log: {node: cp-1, audit: {user: "system:kube-scheduler", verb: list, resource: nodes, status: 200}}, since: younger, within: 60s}
invariants:
  - expectations: {name: client-recovers}
variants:
  broken:
    params: {kubernetes: 1.18.4}
    expect: {violated: [client-recovers]}
  fixed:
    params: {kubernetes: 1.18.8, answers: [504]}
