//! Asks each component that takes part in upgrades whether it is ready, from the last step on.

use std::sync::Arc;

use rollproof_cluster::cluster::Cluster;
use rollproof_core::component::Component;
use rollproof_core::history::{Event, Readiness};
use rollproof_core::node::Slot;
use rollproof_core::text::cause;

use super::Tasks;

pub fn start(cluster: Arc<Cluster>, tasks: &Tasks) {
    let mut slots: Vec<_> = cluster.builds.layout().builds.into_keys().collect();
    let with_kubelet = cluster.nodes.with(Component::Apiserver).into_iter().filter(|n| cluster.spec.has_node_image(*n));
    slots.extend(with_kubelet.map(|node| Slot::new(node, Component::Kubelet)));
    tasks.every(Readiness::PERIOD, move || slots.iter().map(|slot| ask(cluster.clone(), *slot)).collect());
}

async fn ask(cluster: Arc<Cluster>, slot: Slot) {
    let sent = cluster.recorder.now();
    let answer = match slot.component {
        // A learner refuses the read that shows a voter to be ready.
        Component::Etcd if !cluster.etcd.voters().contains(&slot.node) => {
            cluster.etcd.status(slot.node).await.map(drop)
        }
        _ => cluster.check_ready(slot).await,
    };
    cluster.recorder.record(Event::Readiness(Readiness { sent, slot, not_ready: answer.err().as_ref().map(cause) }));
}
