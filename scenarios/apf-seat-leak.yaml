apiVersion: rollproof/v1
kind: Scenario
name: apf-seat-leak
description: |
  Each aborted answer of an aggregated API keeps its Priority and Fairness seat, until all get 429.

  Reported (Red Hat, OpenShift 4.5.15, February 2021): operators got `Retry-After` on every request. The suspected cause
  was that each panic in the aggregation layer kept its seat for ever.

  A stub that hangs up halfway through an answer stands in for the aggregated server. A small level that rejects at
  once, shared by the user and by service accounts, stands in for a busy cluster's. Requests may last 10 s, so that a
  seat that is held for 20 s has surely leaked.
params:
  kubernetes: 1.20.1
  flowcontrol: flowcontrol.apiserver.k8s.io/v1beta1 # v1 from 1.29
  shares: assuredConcurrencyShares # nominalConcurrencyShares from 1.26
cluster:
  kubernetes: $kubernetes
  controlPlanes: 1
  flags:
    kube-apiserver: [--max-requests-inflight=100, --max-mutating-requests-inflight=50, --request-timeout=10s]
steps:
  - serve:
      port: 8443
      routes:
        - {path: /apis/example.test/v1/widgets, body: "{\"ite", abort: true}
        - path: /apis/example.test/v1
          body: {kind: APIResourceList, apiVersion: v1, groupVersion: example.test/v1, resources: []}
  - apply:
      - apiVersion: $flowcontrol
        kind: PriorityLevelConfiguration
        metadata: {name: tenants}
        spec:
          type: Limited
          limited: {$shares: 20, limitResponse: {type: Reject}}
      - apiVersion: $flowcontrol
        kind: FlowSchema
        metadata: {name: tenants}
        spec:
          matchingPrecedence: 500
          priorityLevelConfiguration: {name: tenants}
          rules:
            - subjects:
                - {kind: User, user: {name: alice}}
                - {kind: Group, group: {name: "system:serviceaccounts:rollproof"}} # the observers
              resourceRules:
                - {verbs: ["*"], apiGroups: ["*"], resources: ["*"], namespaces: ["*"], clusterScope: true}
      - apiVersion: rbac.authorization.k8s.io/v1
        kind: ClusterRole
        metadata: {name: widgets}
        rules: [{apiGroups: [example.test], resources: ["*"], verbs: [list]}]
      - apiVersion: rbac.authorization.k8s.io/v1
        kind: ClusterRoleBinding
        metadata: {name: widgets}
        roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: widgets}
        subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: alice}]
      - apiVersion: v1
        kind: Service
        metadata: {name: widgets}
        spec: {type: ExternalName, externalName: balancer}
      - apiVersion: apiregistration.k8s.io/v1
        kind: APIService
        metadata: {name: v1.example.test}
        spec:
          group: example.test
          version: v1
          service: {namespace: default, name: widgets, port: 8443}
          insecureSkipTLSVerify: true
          groupPriorityMinimum: 100
          versionPriority: 100
  # The APIService is Available a moment before the apiserver has a route to it.
  - wait:
      request: {path: /apis/example.test/v1, as: alice, matches: APIResourceList}
  - repeat:
      times: 30
      steps:
        - request: {path: /apis/example.test/v1/widgets, as: alice, mayFail: true}
  # Without this line, no answer was aborted and the run shows nothing.
  - wait:
      log: {component: kube-apiserver, matches: "during body copy: unexpected EOF"}
      within: 5s
invariants:
  - no-429-storm
  - no-seat-leak: {within: 20s}
variants:
  broken:
    params: {kubernetes: 1.20.1}
    expect: {violated: [no-429-storm, no-seat-leak]}
  fixed:
    tags: [nightly]
    params: {kubernetes: 1.20.3}
  newest:
    description: With the names that later releases have for the same objects.
    tags: [nightly]
    params: {kubernetes: 1.34.3, flowcontrol: flowcontrol.apiserver.k8s.io/v1, shares: nominalConcurrencyShares}
