//! The Nodes of an external cluster, and their heartbeats.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Result;
use k8s_openapi::api::coordination::v1::Lease;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;

use rollproof_core::history::{NodeState, abridge};

use super::Access;
use super::informer::Informer;

pub struct WatchedNodes {
    nodes: Informer<Node>,
    /// In microseconds.
    heartbeats: Informer<i64>,
    /// Those that were not Ready when the run began, and have not been since. The upgrade is not to blame for them.
    unready_before: Mutex<Option<BTreeSet<String>>>,
    /// Those of the latest answer.
    expected: Mutex<Vec<String>>,
}

#[derive(Clone)]
struct Node {
    ready: bool,
    /// What an upgrade or a reboot changes.
    identity: String,
}

fn read_node(node: &Value) -> Option<Node> {
    let mut conditions = node["status"]["conditions"].as_array().into_iter().flatten();
    Some(Node {
        ready: conditions.any(|condition| condition["type"] == "Ready" && condition["status"] == "True"),
        identity: abridge(&format!("{}{}", node["metadata"]["uid"], node["status"]["nodeInfo"])),
    })
}

fn read_heartbeat(lease: &Value) -> Option<i64> {
    Some(Lease::deserialize(lease).ok()?.spec?.renew_time?.0.as_microsecond())
}

impl WatchedNodes {
    pub fn new(access: &Arc<Access>) -> Self {
        let leases = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases";
        Self {
            nodes: Informer::new(access.clone(), "/api/v1/nodes", read_node),
            heartbeats: Informer::new(access.clone(), leases, read_heartbeat),
            unready_before: Mutex::default(),
            expected: Mutex::default(),
        }
    }

    /// Returns why there is nothing to judge, if that is so.
    pub async fn start(&self) -> Result<Option<String>> {
        let nodes = self.nodes.start().await?;
        self.heartbeats.start().await?;
        let why = if nodes.is_empty() { "the cluster has no Node" } else { "no Node was Ready beforehand" };
        Ok(self.read().0.is_empty().then(|| why.to_owned()))
    }

    pub async fn identities(&self) -> Result<BTreeSet<String>> {
        Ok(self.nodes.start().await?.into_values().map(|node| node.identity).collect())
    }

    /// The names of those that should be Ready, and the state of all.
    pub fn read(&self) -> (Vec<String>, Result<BTreeMap<String, NodeState>>) {
        let (states, mut expected) = (self.states(), self.expected.lock());
        if let Ok(states) = &states {
            let (is_unready, mut before) =
                (|name: &String| states.get(name).is_some_and(|it| !it.ready), self.unready_before.lock());
            let before = before.get_or_insert_with(|| states.keys().cloned().collect());
            before.retain(is_unready);
            *expected = states.keys().filter(|name| !before.contains(*name)).cloned().collect();
        }
        (expected.clone(), states)
    }

    fn states(&self) -> Result<BTreeMap<String, NodeState>> {
        let heartbeats = self.heartbeats.objects()?;
        let state = |(name, node): (String, Node)| {
            let heartbeat = heartbeats.get(&name).copied().unwrap_or_default();
            (name, NodeState { ready: node.ready, heartbeat })
        };
        Ok(self.nodes.objects()?.into_iter().map(state).collect())
    }
}
