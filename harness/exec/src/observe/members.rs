//! etcd's members, beside the nodes that are alive and the endpoints that apiservers use.

use std::sync::Arc;

use rollproof_cluster::cluster::Cluster;
use rollproof_cluster::node::Node;
use rollproof_core::component::Component;
use rollproof_core::history::{Event, Members};
use rollproof_core::node::NodeName;

pub async fn list(cluster: Arc<Cluster>) {
    let sent = cluster.recorder.now();
    let mut live = [Component::Etcd, Component::Apiserver].map(|component| cluster.nodes.running(component)).concat();
    let is_awake = |node: &Node| node.running().into_iter().any(|component| !node.is_frozen(component));
    live.retain(|node| cluster.nodes.get(*node).is_ok_and(|node| is_awake(&node)));
    live.sort();
    live.dedup();
    let mut endpoints = cluster.etcd_endpoints();
    // The bootstrap node's apiserver is meant to do without its own member, and to serve on when that has gone.
    endpoints.remove(&NodeName::Bootstrap);
    live.retain(|node| *node != NodeName::Bootstrap || cluster.etcd.voters().contains(node));
    let answer = cluster.etcd.members().await.into();
    cluster.recorder.record(Event::Members(Box::new(Members { sent, answer, live, endpoints })));
}
