//! `connect`: puts a client's connections through the balancer on one apiserver.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use async_trait::async_trait;

use rollproof_agent::wait::until;
use rollproof_cluster::balancer::Override;
use rollproof_cluster::cluster::Cluster;
use rollproof_core::node::{NodeName, Slot};
use rollproof_core::text::count;
use rollproof_scenario::fault::connect::Connect;

use super::Inject;
use super::process::slots_of;
use crate::context::{ClusterContext, Effect};

/// client-go waits up to 30 s between two attempts.
const RECONNECTION: Duration = Duration::from_secs(45);

/// A client comes back on one connection after another, so the pin stays until they have not changed for this long.
const STEADY: Duration = Duration::from_secs(2);

/// The proof that `client` has connections through the balancer, and that all of them lead to `server`.
pub async fn proof(cluster: &Cluster, client: Slot, server: NodeName) -> Result<String> {
    let all = cluster.balancer.connections_of(client).await?;
    let (there, total) = (all.values().filter(|end| **end == Some(server)).count(), count(all.len(), "connection"));
    ensure!(there > 0 && there == all.len(), "{client} has {total} through the balancer, and {there} to {server}");
    Ok(format!("{client} has {total} through the balancer, and none but to {server}"))
}

/// Resets those that lead elsewhere, while the balancer sends to `server` alone.
pub async fn connect(cluster: &Cluster, key: &str, client: Slot, server: NodeName) -> Result<String> {
    if let Ok(proof) = proof(cluster, client, server).await {
        return Ok(proof);
    }
    let (known, last_change) = (&RefCell::new(BTreeMap::new()), &Cell::new(Instant::now()));
    let attempt = || async {
        let all = cluster.balancer.connections_of(client).await?;
        for (address, _) in all.iter().filter(|(_, end)| **end != Some(server)) {
            cluster.nodes.get(client.node)?.run("ss --kill --tcp src \"$1\"", &[&address.to_string()]).await?;
        }
        if known.replace(all.clone()) != all {
            last_change.set(Instant::now());
        }
        let proof = proof(cluster, client, server).await?;
        ensure!(last_change.get().elapsed() >= STEADY, "{client} keeps making new connections");
        Ok(proof)
    };
    let moved = async {
        cluster.balancer.add_overrides(key, vec![Override::Pin(server)]).await?;
        until(RECONNECTION, attempt).await
    };
    let moved = moved.await;
    cluster.balancer.remove_overrides(key).await.and(moved)
}

#[async_trait(?Send)]
impl Inject for Connect {
    async fn inject(&self, ctx: &ClusterContext, effect: &mut Effect) -> Result<()> {
        let clients = slots_of(&self.clients, ctx, effect).await?;
        let server = ctx.node(&self.to).await?;
        for client in clients {
            let proof = connect(&ctx.cluster, &effect.key(), client, server).await?;
            effect.proved(proof);
        }
        Ok(())
    }
}
