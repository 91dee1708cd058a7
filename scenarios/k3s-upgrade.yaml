apiVersion: rollproof/v1
kind: Scenario
name: k3s-upgrade
description: |
  Upgrade k3s servers with embedded etcd, while a Service must keep answering.
  `from` and `to` are each a release's version, or the path of a k3s binary.
  Its limits allow for k3s's slower etcd elections and joins.
params:
  from: 1.33.4
  to: 1.34.3
  via: []
  strategy: in-place
tags: [nightly]
cluster:
  driver: k3s
  kubernetes: $from
  controlPlanes: 3
  workers: 1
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
              # So that no one node has both pods. A disruption budget would need Kubernetes 1.21.
              affinity:
                podAntiAffinity:
                  requiredDuringSchedulingIgnoredDuringExecution:
                    - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: app}}}
              containers:
                - name: app
                  image: rollproof.local/busybox:1
                  # It serves on for a moment after SIGTERM, until every kube-proxy has heard that it is going.
                  command: [sh, -c, "echo answering >/tmp/index.html; httpd -p 8080 -h /tmp; trap 'sleep 3; exit' TERM; sleep 86400 & wait"]
                  readinessProbe: {httpGet: {path: /, port: 8080}, periodSeconds: 2}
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
  - etcd-quorum: {within: 20s}
  - etcd-members-match: {within: 2m}
  - nodes-ready: {within: 2m}
  - upgrade-complete: {within: 15m}
variants:
  in-place:
    description: Each node restarts k3s with the new binary, while its pods run on.
    params: {strategy: in-place}
  replace:
    description: New nodes join, and k3s itself removes the old members.
    params: {strategy: replace}
