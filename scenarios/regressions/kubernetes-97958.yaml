apiVersion: rollproof/v1
kind: Scenario
name: kubernetes-97958
description: |
  One renewal that hangs uses up the whole deadline, so the leader exits without a second try.

  A stub webhook holds the first update of a lease that it gets, and allows the rest.

  Report: https://github.com/kubernetes/kubernetes/issues/97958
tags: [nightly, regression]
params:
  kubernetes: 1.20.3
quiet: true
cluster: {kubernetes: $kubernetes, controlPlanes: 1}
steps:
  - keep-down: {node: cp-1, component: kube-controller-manager} # so that the lease is the scheduler's
  - serve: {port: 8443, routes: [{hold: true, times: 1}, {review: allow}]}
  - apply:
      apiVersion: admissionregistration.k8s.io/v1
      kind: ValidatingWebhookConfiguration
      metadata: {name: hold}
      webhooks:
        - name: hold.example.test
          clientConfig: {url: "https://balancer:8443/", caBundle: "{{ca}}"}
          rules: [{operations: [UPDATE], apiGroups: [coordination.k8s.io], apiVersions: ["*"], resources: [leases]}]
          admissionReviewVersions: [v1]
          sideEffects: None
          timeoutSeconds: 30
  - guard: {log: {node: balancer, matches: "stub 8443: POST"}}
  - observe: 12s # beyond the deadline of 10 s
invariants:
  - no-crash-loop: {maxExits: 0}
variants:
  broken:
    params: {kubernetes: 1.20.3}
    expect: {violated: [no-crash-loop]}
  fixed:
    params: {kubernetes: 1.21.0}
