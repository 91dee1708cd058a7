//! The least rights with which every invariant of an external cluster can be observed.

use anyhow::Result;
use serde_json::{Value, json};

use rollproof_core::component::Component;
use rollproof_core::yaml;

const NAME: &str = "rollproof-watch";

fn rule(group: &str, resource: &str, verbs: &[&str]) -> Value {
    json!({"apiGroups": [group], "resources": [resource], "verbs": verbs})
}

fn of_names(mut rule: Value, names: &[&str]) -> Value {
    rule["resourceNames"] = json!(names);
    rule
}

/// As manifests. With these rights alone, the observers use the user's own credentials.
pub fn least_role(read_only: bool, namespace: Option<&str>) -> Result<String> {
    let (follow, leaders) = (["list", "watch"], Component::ELECTING.map(Component::name));
    let mut rules = vec![
        rule("", "nodes", &follow),
        rule("certificates.k8s.io", "certificatesigningrequests", &follow),
        rule("coordination.k8s.io", "leases", &follow),
        of_names(rule("coordination.k8s.io", "leases", &["get"]), &leaders),
    ];
    let mut in_namespace = None;
    match namespace {
        _ if read_only => rules.push(of_names(rule("", "namespaces", &["get"]), &["default"])),
        Some(namespace) => {
            let verbs = ["create", "get", "list", "delete", "deletecollection"];
            in_namespace =
                Some(("Role", json!({"name": NAME, "namespace": namespace}), vec![rule("", "configmaps", &verbs)]));
        }
        // The namespace's name is not known beforehand.
        None => rules.extend([
            rule("", "namespaces", &["create", "get", "delete"]),
            rule("", "configmaps", &["create", "get", "list"]),
        ]),
    }
    let roles = [("ClusterRole", json!({"name": NAME}), rules)].into_iter().chain(in_namespace).map(|(kind, metadata, rules)| {
        yaml::to_string(&json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": kind, "metadata": metadata, "rules": rules}))
    });
    Ok(roles.collect::<Result<Vec<_>>>()?.join("---\n"))
}
