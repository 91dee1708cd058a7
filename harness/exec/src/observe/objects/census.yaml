# Objects of many kinds, at API versions that every release from 1.17 on serves. Each document is applied after the one before.
- {apiVersion: v1, kind: Namespace, metadata: {name: rollproof-objects, labels: {team: sample}}}
- apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata: {name: samples.rollproof.test}
  spec:
    group: rollproof.test
    scope: Namespaced
    names: {kind: Sample, plural: samples}
    versions:
      - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
- {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: rollproof-sample}, value: 7}
- {apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: rollproof-sample}, provisioner: rollproof.test/none, parameters: {a: b}}
- apiVersion: v1
  kind: PersistentVolume
  metadata: {name: rollproof-sample}
  spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], storageClassName: rollproof-unclaimed, hostPath: {path: /nowhere}}
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRole
  metadata: {name: rollproof-sample}
  rules: [{apiGroups: [rollproof.test], resources: [samples], verbs: [get]}]
---
- apiVersion: rollproof.test/v1
  kind: Sample
  metadata: &sample {name: sample, namespace: rollproof-objects, labels: {app: sample}, annotations: {note: "é <&>"}}
  spec: {large: 9007199254740993, share: 0.25, empty: "", "off": false, nested: [{a: [1, 2]}]}
- {apiVersion: v1, kind: ConfigMap, metadata: *sample, data: {text: "é\n<&>", empty: ""}, binaryData: {bytes: AP8=}}
- {apiVersion: v1, kind: Secret, metadata: *sample, data: {bytes: AP8=}}
- {apiVersion: v1, kind: ServiceAccount, metadata: *sample, automountServiceAccountToken: false}
- {apiVersion: v1, kind: Service, metadata: *sample, spec: {clusterIP: "", ports: [{port: 80, protocol: TCP, targetPort: web}]}}
- {apiVersion: v1, kind: LimitRange, metadata: *sample, spec: {limits: [{type: Container, max: {cpu: 1500m}}]}}
- {apiVersion: v1, kind: ResourceQuota, metadata: *sample, spec: {hard: {pods: "0"}}}
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: *sample
  spec: {accessModes: [ReadWriteOnce], storageClassName: rollproof-sample, resources: {requests: {storage: 1Gi}}}
- apiVersion: v1
  kind: PodTemplate
  metadata: *sample
  template: &template
    metadata: {labels: {app: sample}}
    spec: {containers: [{name: main, image: "none:1", args: [a, ""], resources: {limits: {memory: 64Mi}}}]}
- {apiVersion: apps/v1, kind: Deployment, metadata: *sample, spec: {replicas: 0, selector: {matchLabels: {app: sample}}, template: *template}}
- {apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: *sample, rules: [{apiGroups: [rollproof.test], resources: [samples], verbs: [get]}]}
- apiVersion: rbac.authorization.k8s.io/v1
  kind: RoleBinding
  metadata: *sample
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: sample}
  subjects: [{kind: ServiceAccount, name: sample, namespace: rollproof-objects}]
- apiVersion: networking.k8s.io/v1
  kind: NetworkPolicy
  metadata: *sample
  spec: {podSelector: {matchLabels: {app: sample}}, ingress: [{ports: [{port: 80, protocol: TCP}]}]}
