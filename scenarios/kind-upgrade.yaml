apiVersion: rollproof/v1
kind: Scenario
name: kind-upgrade
description: Upgrade a kubeadm cluster on kind nodes, while a Service must keep answering.
tags: [nightly]
params:
  from: 1.33.4
  to: 1.34.3
  via: []
  etcd: null # kubeadm's, for each version
  strategy: in-place
  kubeadmFeatureGates: {}
cluster:
  driver: kind
  kubernetes: $from
  etcd: $etcd
  controlPlanes: 3
  workers: 1
  kubeadmFeatureGates: $kubeadmFeatureGates
steps:
  - apply:
      - apiVersion: apps/v1
        kind: Deployment
        metadata: {name: app}
        spec:
          replicas: 2
          selector: {matchLabels: {app: app}}
          template:
            metadata: {labels: {app: app}}
            spec:
              tolerations: [{key: node-role.kubernetes.io/control-plane, effect: NoSchedule}]
              containers:
                - name: app
                  image: rollproof.local/busybox:1
                  # It serves on for a moment after SIGTERM, until every kube-proxy has heard that it is going.
                  command: [sh, -c, "echo answering >/tmp/index.html; httpd -p 8080 -h /tmp; trap 'sleep 3; exit' TERM; sleep 86400 & wait"]
                  readinessProbe: {httpGet: {path: /, port: 8080}, periodSeconds: 2}
      - apiVersion: policy/v1
        kind: PodDisruptionBudget
        metadata: {name: app}
        spec: {minAvailable: 1, selector: {matchLabels: {app: app}}}
      - apiVersion: v1
        kind: Service
        metadata: {name: app}
        spec: {type: NodePort, selector: {app: app}, ports: [{port: 8080, nodePort: 30080}]}
  - wait:
      object: {kind: Deployment, name: app, field: status.readyReplicas, equals: 2}
  # Every node reaches every pod.
  - wait:
      command:
        node: balancer
        keepOutput: true
        run: |
          for node in cp-1 cp-2 cp-3 worker-1; do
            for try in 1 2 3 4 5; do curl -sSf -m 1 "http://$$node:30080" || exit 1; done
          done
  - upgrade: {to: $to, via: $via, strategy: $strategy, timeout: 5m}
    id: rollout
invariants:
  - command:
      node: balancer
      # As an outside balancer would, it takes an answer from any node.
      run: |
        for node in $$(grep -oE '(cp|worker)-[0-9]+' /etc/hosts); do
          busybox timeout 1 busybox wget -qO- "http://$$node:30080" &
        done | grep answering
      within: 5s
    name: service-answers
    window: {during: rollout}
  - api-available: {maxOutage: 10s}
  - standard
  - upgrade-complete: {within: 15m}
variants:
  in-place:
    description: With `kubeadm upgrade`.
    params: {strategy: in-place}
  replace:
    description: With `kubeadm join`, in Cluster API's order.
    params: {strategy: replace}
