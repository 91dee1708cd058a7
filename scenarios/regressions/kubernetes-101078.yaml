apiVersion: rollproof/v1
kind: Scenario
name: kubernetes-101078
description: |
  One CustomResourceDefinition with a dead conversion webhook stops all garbage collection, once the controller-manager restarts.

  Report: https://github.com/kubernetes/kubernetes/issues/101078
tags: [nightly, regression]
params:
  kubernetes: 1.31.4
quiet: true
cluster: {kubernetes: $kubernetes, etcd: 3.5.16, controlPlanes: 1}
x-schema: &schema {openAPIV3Schema: {type: object}}
steps:
  - apply:
      - apiVersion: apiextensions.k8s.io/v1
        kind: CustomResourceDefinition
        metadata: {name: widgets.example.test}
        spec:
          group: example.test
          scope: Namespaced
          names: {kind: Widget, plural: widgets}
          versions:
            - {name: v1, served: true, storage: true, schema: *schema}
            - {name: v2, served: true, storage: false, schema: *schema}
      - {apiVersion: example.test/v1, kind: Widget, metadata: {name: one}}
  - patch:
      kind: CustomResourceDefinition
      name: widgets.example.test
      merge:
        spec:
          conversion:
            strategy: Webhook
            webhook: {conversionReviewVersions: [v1], clientConfig: {url: "https://balancer:9/convert"}}
  - guard: {request: {path: /apis/example.test/v2/namespaces/default/widgets/one, status: 500, matches: conversion webhook}}
  - apply: {apiVersion: v1, kind: ConfigMap, metadata: {name: owner}}
    id: owner
  - apply:
      apiVersion: v1
      kind: ConfigMap
      metadata:
        name: dependent
        ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: owner, uid: "{{owner.metadata.uid}}"}]
  - restart: {node: cp-1, component: kube-controller-manager, flags: [--leader-elect=false]}
  - wait: {log: {component: kube-controller-manager, matches: "Starting controller.*garbage-?collector"}}
  - guard: {request: {path: "/apis/example.test/v2/widgets?resourceVersion=0", status: [429, 500]}} # no cache can list it
  - delete: {kind: ConfigMap, name: owner}
  # A collector that works gives up on the broken kind after 30 s.
  - expect: {object: {apiVersion: v1, kind: ConfigMap, name: dependent, absent: true}, within: 50s}
invariants:
  - expectations: {name: garbage-is-collected}
variants:
  broken:
    params: {kubernetes: 1.31.4}
    expect: {violated: [garbage-is-collected]}
  fixed:
    params: {kubernetes: 1.32.2}
