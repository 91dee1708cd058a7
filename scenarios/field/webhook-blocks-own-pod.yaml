apiVersion: rollproof/v1
kind: Scenario
name: webhook-blocks-own-pod
description: |
  A webhook that fails closed also covers its own namespace. Once its pod is lost, no pod can be made again.

  The pod relays each call to a stub.

  Report: https://github.com/confidential-containers/cloud-api-adaptor/issues/305
tags: [nightly, field]
params: {exempt: nothing}
cluster: {kubernetes: 1.34.3, etcd: 3.5.16, controlPlanes: 1, workers: 1}
steps:
  - serve: {port: 8443, routes: [{review: allow}]}
  - apply:
      - {apiVersion: v1, kind: Namespace, metadata: {name: policy}}
      - apiVersion: apps/v1
        kind: Deployment
        metadata: {name: hook, namespace: policy}
        spec:
          selector: {matchLabels: {app: hook}}
          template:
            metadata: {labels: {app: hook}}
            spec:
              hostNetwork: true
              containers:
                - name: hook
                  image: rollproof.local/busybox:1
                  command: [nc, -ll, -p, "7443", -e, nc, balancer, "8443"]
  - wait: {object: {kind: Deployment, namespace: policy, name: hook, field: status.readyReplicas, equals: 1}}
  - apply:
      apiVersion: admissionregistration.k8s.io/v1
      kind: ValidatingWebhookConfiguration
      metadata: {name: hook}
      webhooks:
        - name: hook.example.test
          clientConfig: {url: "https://worker-1:7443/", caBundle: "{{ca}}"}
          rules: [{operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}]
          namespaceSelector: {matchExpressions: [{key: kubernetes.io/metadata.name, operator: NotIn, values: [$exempt]}]}
          failurePolicy: Fail
          timeoutSeconds: 2
          admissionReviewVersions: [v1]
          sideEffects: None
  - guard: {log: {node: balancer, matches: "stub 8443: POST"}, within: 20s}
  - crash: {node: worker-1, id: down}
  - request: {method: DELETE, path: "/api/v1/namespaces/policy/pods?gracePeriodSeconds=0"}
  - heal: down
invariants:
  - controllers-progress: {within: 45s}
  - api-available
variants:
  broken:
    params: {exempt: nothing}
    expect: {violated: [controllers-progress]}
  fixed:
    params: {exempt: policy}
