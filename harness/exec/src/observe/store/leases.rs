//! Checks every lease that has been granted. Keeps one of its own renewed, and abandons others.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use rollproof_cluster::etcd::Etcd;
use rollproof_core::component::Component;
use rollproof_core::node::NodeName;

use super::TIMEOUT;
use crate::observe::Tasks;

const PERIOD: Duration = Duration::from_millis(500);
const RENEWED: Duration = Duration::from_secs(5);
const ABANDONED: Duration = Duration::from_secs(2);

fn member_in_turn(etcd: &Etcd, round: usize) -> Option<NodeName> {
    let running = etcd.nodes.running(Component::Etcd);
    running.get(round.checked_rem(running.len())?).copied()
}

pub fn start(etcd: &Arc<Etcd>, is_quiet: bool, tasks: &Tasks) {
    if !is_quiet {
        tasks.spawn_loop(hold(etcd.clone(), RENEWED, true));
        tasks.spawn_loop(hold(etcd.clone(), ABANDONED, false));
    }
    let (etcd, mut rounds) = (etcd.clone(), 0..);
    tasks.every(PERIOD, move || {
        let node = rounds.next().and_then(|round| member_in_turn(&etcd, round));
        node.into_iter().map(|node| poll(etcd.clone(), node)).collect()
    });
}

async fn poll(etcd: Arc<Etcd>, node: NodeName) {
    let _ = etcd.check_leases(node, TIMEOUT).await;
}

/// Takes a new lease whenever the last is gone.
async fn hold(etcd: Arc<Etcd>, ttl: Duration, renews: bool) {
    let mut held = None;
    for round in 0.. {
        held = held.filter(|lease| !etcd.forget_lease_if_gone(*lease));
        match (member_in_turn(&etcd, round), held) {
            (Some(node), None) => held = etcd.grant_lease(node, ttl, TIMEOUT).await.ok(),
            (Some(node), Some(lease)) if renews => drop(etcd.renew_lease(node, lease, TIMEOUT / 2).await),
            _ => {}
        }
        sleep(PERIOD).await;
    }
}
