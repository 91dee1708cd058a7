//! Whether each Node is Ready, and still renews its lease.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Node;
use kube::api::ListParams;
use kube::{Api, ResourceExt};

use rollproof_cluster::api::is_ready;
use rollproof_core::history::{Event, NodeState, Nodes};

use super::access::ApiAccess;
use super::progress;

pub async fn list(access: Arc<dyn ApiAccess>) {
    let sent = access.recorder().now();
    let (expected, answer) = access.read_nodes().await;
    access.recorder().record(Event::Nodes(Nodes { sent, expected, answer: answer.into() }));
}

pub async fn node_states(admin: kube::Client) -> Result<BTreeMap<String, NodeState>> {
    let real = ListParams::default().labels(&format!("!{}", progress::LABEL));
    let nodes = Api::<Node>::all(admin.clone()).list(&real).await?;
    let leases = Api::<Lease>::namespaced(admin, "kube-node-lease").list(&ListParams::default()).await?;
    let state = |node: &Node| {
        let lease = leases.iter().find(|lease| lease.metadata.name == node.metadata.name);
        let heartbeat = lease.and_then(|lease| Some(lease.spec.as_ref()?.renew_time.as_ref()?.0.as_microsecond()));
        (node.name_any(), NodeState { ready: is_ready(node), heartbeat: heartbeat.unwrap_or_default() })
    };
    Ok(nodes.iter().map(state).collect())
}
