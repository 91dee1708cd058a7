//! The Kubernetes objects that an episode can store, change and delete.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub const NAMESPACE: &str = "rollproof-explore";
const GROUP: &str = "explore.rollproof.test";

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Kind {
    ConfigMap,
    Secret,
    Service,
    Deployment,
    StatefulSet,
    DaemonSet,
    Job,
    NetworkPolicy,
    Role,
    Widget,
}

impl Kind {
    pub(super) const ALL: [Self; 10] = {
        use Kind::*;
        [ConfigMap, Secret, Service, Deployment, StatefulSet, DaemonSet, Job, NetworkPolicy, Role, Widget]
    };

    /// What must be applied before it.
    pub(super) fn prerequisites(self) -> Vec<Value> {
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}});
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let version = |name, storage| json!({"name": name, "served": true, "storage": storage, "schema": schema});
        let definition = json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("widgets.{GROUP}")},
            "spec": {
                "group": GROUP,
                "scope": "Namespaced",
                "names": {"plural": "widgets", "kind": "Widget"},
                "versions": [version("v1", true), version("v2", false)],
            },
        });
        [namespace].into_iter().chain((self == Self::Widget).then_some(definition)).collect()
    }

    /// Another `generation` changes what can be changed. Each `number` sets other optional fields.
    pub(super) fn manifest(self, number: u8, generation: u8) -> Value {
        let name = format!("{self:?}-{number}").to_lowercase();
        let (labels, value) = (json!({"app": name}), generation.to_string());
        let selector = json!({"matchLabels": labels});
        let template =
            json!({"metadata": {"labels": labels, "annotations": {"generation": value}}, "spec": pod(number)});
        let (version, fields) = match self {
            Self::ConfigMap => ("v1", json!({"data": {"generation": value, "empty": ""}, "binaryData": {"b": "AP8="}})),
            Self::Secret => ("v1", json!({"type": format!("{GROUP}/empty")})),
            Self::Service => {
                let ports =
                    json!([{"name": "a", "port": 80}, {"name": "b", "port": 80 + generation, "protocol": "UDP"}]);
                let affinity = if number == 0 { "None" } else { "ClientIP" };
                (
                    "v1",
                    json!({"spec": {"selector": {"app": "deployment-0"}, "ports": ports, "sessionAffinity": affinity}}),
                )
            }
            Self::Deployment => {
                ("apps/v1", json!({"spec": {"replicas": generation, "selector": selector, "template": template}}))
            }
            Self::StatefulSet => {
                let spec =
                    json!({"replicas": generation, "serviceName": name, "selector": selector, "template": template});
                ("apps/v1", json!({"spec": spec}))
            }
            Self::DaemonSet => ("apps/v1", json!({"spec": {"selector": selector, "template": template}})),
            Self::Job => {
                let mut pod = pod(number);
                pod["restartPolicy"] = json!("Never");
                ("batch/v1", json!({"spec": {"parallelism": generation, "template": {"spec": pod}}}))
            }
            Self::NetworkPolicy => {
                let ingress = json!([{"ports": [{"port": generation}]}]);
                ("networking.k8s.io/v1", json!({"spec": {"podSelector": selector, "ingress": ingress}}))
            }
            Self::Role => {
                let rule =
                    json!({"apiGroups": [""], "resources": ["pods"], "resourceNames": [value], "verbs": ["get"]});
                ("rbac.authorization.k8s.io/v1", json!({"rules": [rule]}))
            }
            Self::Widget => {
                ("explore.rollproof.test/v2", json!({"spec": {"generation": generation, "list": [1.5, "a", {}]}}))
            }
        };
        let metadata = json!({"name": name, "namespace": NAMESPACE, "labels": {"generation": value}});
        let mut manifest = json!({"apiVersion": version, "kind": self, "metadata": metadata});
        json_patch::merge(&mut manifest, &fields);
        manifest
    }
}

fn pod(number: u8) -> Value {
    let container = json!({"name": "main", "image": "rollproof.local/busybox:1", "command": ["sleep", "86400"]});
    let mut pod = json!({"containers": [container], "terminationGracePeriodSeconds": 0});
    if number >= 1 {
        let field = json!({"fieldRef": {"fieldPath": "metadata.name"}});
        pod["containers"][0]["env"] = json!([{"name": "NAME", "valueFrom": field}]);
        pod["containers"][0]["resources"] = json!({"requests": {"cpu": "1m", "memory": "1Mi"}});
        pod["volumes"] = json!([{"name": "scratch", "emptyDir": {}}]);
    }
    if number >= 2 {
        pod["initContainers"] = json!([{"name": "first", "image": "rollproof.local/busybox:1", "command": ["true"]}]);
        pod["securityContext"] = json!({"runAsUser": 1000, "fsGroup": 1000});
        pod["tolerations"] = json!([{"key": GROUP, "operator": "Exists"}]);
    }
    pod
}
