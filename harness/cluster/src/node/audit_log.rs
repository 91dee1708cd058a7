//! Learns from an apiserver's audit log who changed or deleted an object.

use serde::Deserialize;

use rollproof_core::history::{Event, ObjectChanged};
use rollproof_core::node::NodeName;

use crate::recorder::Recorder;

/// For an apiserver that has been given no audit policy. Its events are kept out of the apiserver's log.
pub const CHANGES_POLICY: &str = "/etc/kubernetes/audit-changes.yaml";

/// It leaves out all that changes by the second in a sound cluster.
pub const CHANGES_RULES: &str = "apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - {level: None, namespaces: [rollproof, rollproof-load, rollproof-provider]}
  - level: None
    resources:
      - {group: '', resources: [events, '*/status']}
      - {group: apps, resources: ['*/status']}
      - {group: certificates.k8s.io}
      - {group: events.k8s.io}
  - level: None
    verbs: [update, patch]
    resources: [{group: coordination.k8s.io}]
  - {level: None, verbs: [update, patch], users: ['system:apiserver', 'system:kube-controller-manager', 'system:kube-scheduler']}
  - {level: Metadata, verbs: [delete, deletecollection, update, patch]}
";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct AuditEvent {
    verb: String,
    #[serde(rename = "requestURI")]
    request_uri: String,
    user: User,
    user_agent: Option<String>,
    object_ref: ObjectRef,
    response_status: ResponseStatus,
}

#[derive(Deserialize)]
struct User {
    username: String,
}

#[derive(Deserialize)]
struct ObjectRef {
    resource: String,
    subresource: Option<String>,
    namespace: Option<String>,
    name: Option<String>,
}

#[derive(Deserialize)]
struct ResponseStatus {
    code: u16,
}

pub fn is_event(line: &str) -> bool {
    line.starts_with(r#"{"kind":"Event","apiVersion":"audit.k8s.io/"#)
}

pub fn record_changes(recorder: &Recorder, node: NodeName, text: &str) {
    for change in text.lines().filter_map(|line| change(node, line)) {
        let sort = ("changes", change.user.clone(), change.verb.clone());
        recorder.record_sparingly(sort, change.clone(), |_| Event::ObjectChanged(change.into()));
    }
}

fn change(node: NodeName, line: &str) -> Option<ObjectChanged> {
    let verbs = [r#""verb":"delete"#, r#""verb":"update""#, r#""verb":"patch""#];
    if !is_event(line) || !verbs.iter().any(|verb| line.contains(verb)) {
        return None;
    }
    let AuditEvent { verb, request_uri, user, user_agent, object_ref, response_status } =
        serde_json::from_str(line).ok()?;
    let ObjectRef { resource, subresource, namespace, name } = object_ref;
    // kube, which does the steps' work, names no user agent.
    let is_ours = user_agent.is_none_or(|agent| agent == "rollproof") && !user.username.starts_with("system:");
    let is_routine = subresource.as_deref() == Some("status") || (resource == "leases" && verb == "update");
    ((200..300).contains(&response_status.code) && !is_ours && !is_routine && !request_uri.contains("dryRun="))
        .then_some(ObjectChanged { node, user: user.username, verb, resource, namespace, name })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_change_that_was_made_counts() {
        let line = r#"{"kind":"Event","apiVersion":"audit.k8s.io/v1","requestURI":"/x","verb":"delete","user":{"username":"eve"},"userAgent":"curl","objectRef":{"resource":"configmaps","namespace":"shop","name":"a"},"responseStatus":{"code":200}}"#;
        let of = |line: &str| change(NodeName::ControlPlane(1), line);
        let found = of(line).unwrap();
        assert_eq!((&*found.user, &*found.resource, found.name.as_deref()), ("eve", "configmaps", Some("a")));
        for (from, to) in
            [("200", "403"), ("delete", "get"), ("/x", "/x?dryRun=All"), ("curl", "rollproof"), ("}}", "")]
        {
            assert_eq!(of(&line.replace(from, to)), None, "{to}");
        }
    }
}
