//! `restart`: a process starts again, perhaps with other flags or as another version.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;

use rollproof_cluster::cluster::Cluster;
use rollproof_core::node::Slot;
use rollproof_scenario::fault::restart::Restart;
use rollproof_scenario::fault::{FaultSettings, Lifetime};

use super::process::slots_of;
use super::{Inject, RETRY_TIMEOUT};
use crate::context::{ClusterContext, Effect};

/// Returns the new process's id. It does not wait until that is ready, which it may never be.
pub async fn restart(cluster: &Cluster, slot: Slot, grace: Duration) -> Result<u32> {
    cluster.stop(slot, grace).await?;
    let node = cluster.nodes.get(slot.node)?;
    let before = node.process(slot.component).starts;
    cluster.start(slot).await?;
    if cluster.spec.has_node_image(slot.node) {
        let _ = tokio::time::timeout(
            RETRY_TIMEOUT,
            node.process_becomes(slot.component, |process| process.starts > before),
        )
        .await;
    }
    let process = node.process(slot.component);
    ensure!(process.starts > before, "{slot} did not start: its node is down, or a fault keeps it down");
    Ok(process.pid.unwrap_or_default())
}

/// For undoing: it is left alone if it is not meant to run any more.
pub async fn restart_if_started(cluster: &Cluster, slot: Slot, grace: Duration) -> Result<()> {
    if cluster.nodes.get(slot.node).is_ok_and(|node| node.is_started(slot.component)) {
        cluster.stop(slot, grace).await?;
        cluster.start(slot).await?;
    }
    Ok(())
}

#[async_trait(?Send)]
impl Inject for Restart {
    async fn inject(&self, ctx: &ClusterContext, effect: &mut Effect) -> Result<()> {
        let grace = self.grace.0;
        for slot in slots_of(&self.processes, ctx, effect).await? {
            if self.lifetime() == Lifetime::UntilHealed {
                let (cluster, key, before) = (ctx.cluster.clone(), effect.key(), ctx.cluster.builds.of(slot).ok());
                let during = self.version.as_ref().map(|build| build.value.clone());
                cluster.set_extra_flags(&key, slot, self.flags.as_ref().map(|flags| flags.value.clone()));
                during.iter().for_each(|build| cluster.builds.install(slot, build.clone()));
                effect.undone_by(async move {
                    cluster.set_extra_flags(&key, slot, None);
                    // A rollout may have upgraded it since.
                    if let Some(before) = before.filter(|_| during.is_some() && cluster.builds.of(slot).ok() == during)
                    {
                        cluster.builds.install(slot, before);
                    }
                    restart_if_started(&cluster, slot, grace).await
                });
            }
            let pid = restart(&ctx.cluster, slot, grace).await.context("it did not restart")?;
            let version = self.version.iter().map(|build| build.to_string());
            let changes: String = version
                .chain(self.flags.iter().flat_map(|flags| flags.arguments()))
                .map(|word| format!(" {word}"))
                .collect();
            effect.proved(format!("{slot} started again as process {pid}{changes}"));
        }
        Ok(())
    }
}
