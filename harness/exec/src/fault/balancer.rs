//! Faults that change how the balancer behaves.

use std::time::Duration;

use anyhow::{Result, ensure};
use async_trait::async_trait;

use rollproof_agent::wait::until;
use rollproof_cluster::balancer::Override;
use rollproof_core::component::Component;
use rollproof_core::node::{NodeName, Slot};
use rollproof_core::text::list;
use rollproof_scenario::fault::balancer::{Check, IdleTimeout, Keep, Pin, Restart};
use rollproof_scenario::spec::HealthCheck;

use super::Inject;
use super::process::hold_down;
use crate::context::{ClusterContext, Effect};

/// Changes the settings, and waits until HAProxy's statistics `show` it.
async fn apply_overrides(
    ctx: &ClusterContext,
    effect: &mut Effect,
    overrides: Vec<Override>,
    show: impl AsyncFn() -> Result<String>,
) -> Result<()> {
    let (cluster, key) = (ctx.cluster.clone(), effect.key());
    effect.nodes.push(NodeName::Balancer);
    effect.undone_by(async move { cluster.balancer.remove_overrides(&key).await });
    ctx.cluster.balancer.add_overrides(&effect.key(), overrides).await?;
    effect.proved(until(Duration::from_secs(10), || show()).await?);
    Ok(())
}

#[async_trait(?Send)]
impl Inject for Check {
    async fn inject(&self, ctx: &ClusterContext, effect: &mut Effect) -> Result<()> {
        let layer = if self.check == HealthCheck::Tcp { "L4OK" } else { "L7" };
        let show = async || {
            let results = ctx.cluster.balancer.column("check_status").await?;
            ensure!(
                results.values().any(|result| result.contains(layer)),
                "its checks end in {}",
                list(results.values())
            );
            Ok(format!("its checks end in {}", list(results.values())))
        };
        apply_overrides(ctx, effect, vec![Override::Check(self.check)], show).await
    }
}

#[async_trait(?Send)]
impl Inject for IdleTimeout {
    async fn inject(&self, ctx: &ClusterContext, effect: &mut Effect) -> Result<()> {
        let show = async || {
            ctx.cluster.balancer.serving().await?;
            Ok(format!("HAProxy has reloaded with an idle timeout of {}", self.timeout))
        };
        apply_overrides(ctx, effect, vec![Override::IdleTimeout(self.timeout)], show).await
    }
}

#[async_trait(?Send)]
impl Inject for Pin {
    async fn inject(&self, ctx: &ClusterContext, effect: &mut Effect) -> Result<()> {
        let node = ctx.node(&self.node).await?;
        effect.nodes = vec![node];
        let show = async || {
            let mut weights = ctx.cluster.balancer.column("weight").await?;
            weights.retain(|_, weight| weight != "0");
            ensure!(weights.keys().eq([&node]), "it sends to {}", list(weights.keys()));
            Ok(format!("{node} is the one backend with any weight"))
        };
        apply_overrides(ctx, effect, vec![Override::Pin(node)], show).await
    }
}

#[async_trait(?Send)]
impl Inject for Keep {
    async fn inject(&self, ctx: &ClusterContext, effect: &mut Effect) -> Result<()> {
        let nodes = ctx.nodes(&self.0.node).await?;
        effect.nodes = nodes.clone();
        let show = async || {
            let statuses = ctx.cluster.balancer.column("status").await?;
            ensure!(
                nodes.iter().all(|node| statuses.get(node).is_some_and(|status| status == "no check")),
                "it still checks"
            );
            Ok(format!("it no longer checks {}", list(&nodes)))
        };
        apply_overrides(ctx, effect, nodes.iter().copied().map(Override::Keep).collect(), show).await
    }
}

#[async_trait(?Send)]
impl Inject for Restart {
    async fn inject(&self, ctx: &ClusterContext, effect: &mut Effect) -> Result<()> {
        effect.nodes = vec![NodeName::Balancer];
        hold_down(ctx, effect, &[Slot::new(NodeName::Balancer, Component::Haproxy)], Duration::ZERO, true).await
    }
}
