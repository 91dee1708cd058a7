//! Faults that change how the balancer behaves.

use std::time::Duration;

use anyhow::{Result, ensure};
use async_trait::async_trait;

use rollproof_agent::wait::until;
use rollproof_cluster::balancer::Tweak;
use rollproof_core::component::Component;
use rollproof_core::node::{NodeName, Slot};
use rollproof_core::text::list;
use rollproof_scenario::fault::balancer::{Check, IdleTimeout, Keep, Pin, Restart};
use rollproof_scenario::spec::HealthCheck;

use super::Fault;
use super::process::hold_down;
use crate::context::{Cue, Effect};

/// Changes the settings, and waits until HAProxy's statistics `show` it.
async fn tweak(
    cue: &Cue,
    effect: &mut Effect,
    tweaks: Vec<Tweak>,
    show: impl AsyncFn() -> Result<String>,
) -> Result<()> {
    let (cluster, key) = (cue.cluster.clone(), effect.key());
    effect.nodes.push(NodeName::Balancer);
    effect.undone_by(async move { cluster.balancer.untweak(&key).await });
    cue.cluster.balancer.tweak(&effect.key(), tweaks).await?;
    effect.proved(until(Duration::from_secs(10), || show()).await?);
    Ok(())
}

#[async_trait(?Send)]
impl Fault for Check {
    async fn inject(&self, cue: &Cue, effect: &mut Effect) -> Result<()> {
        let layer = if self.check == HealthCheck::Tcp { "L4OK" } else { "L7" };
        let show = async || {
            let results = cue.cluster.balancer.column("check_status").await?;
            ensure!(
                results.values().any(|result| result.contains(layer)),
                "its checks end in {}",
                list(results.values())
            );
            Ok(format!("its checks end in {}", list(results.values())))
        };
        tweak(cue, effect, vec![Tweak::Check(self.check)], show).await
    }
}

#[async_trait(?Send)]
impl Fault for IdleTimeout {
    async fn inject(&self, cue: &Cue, effect: &mut Effect) -> Result<()> {
        let show = async || {
            cue.cluster.balancer.serving().await?;
            Ok(format!("HAProxy has reloaded with an idle timeout of {}", self.timeout))
        };
        tweak(cue, effect, vec![Tweak::IdleTimeout(self.timeout)], show).await
    }
}

#[async_trait(?Send)]
impl Fault for Pin {
    async fn inject(&self, cue: &Cue, effect: &mut Effect) -> Result<()> {
        let node = cue.node(&self.node).await?;
        effect.nodes = vec![node];
        let show = async || {
            let mut weights = cue.cluster.balancer.column("weight").await?;
            weights.retain(|_, weight| weight != "0");
            ensure!(weights.keys().eq([&node]), "it sends to {}", list(weights.keys()));
            Ok(format!("{node} is the one backend with any weight"))
        };
        tweak(cue, effect, vec![Tweak::Pin(node)], show).await
    }
}

#[async_trait(?Send)]
impl Fault for Keep {
    async fn inject(&self, cue: &Cue, effect: &mut Effect) -> Result<()> {
        let nodes = cue.nodes(&self.0.node).await?;
        effect.nodes = nodes.clone();
        let show = async || {
            let statuses = cue.cluster.balancer.column("status").await?;
            ensure!(
                nodes.iter().all(|node| statuses.get(node).is_some_and(|status| status == "no check")),
                "it still checks"
            );
            Ok(format!("it no longer checks {}", list(&nodes)))
        };
        tweak(cue, effect, nodes.iter().copied().map(Tweak::Keep).collect(), show).await
    }
}

#[async_trait(?Send)]
impl Fault for Restart {
    async fn inject(&self, cue: &Cue, effect: &mut Effect) -> Result<()> {
        effect.nodes = vec![NodeName::Balancer];
        hold_down(cue, effect, &[Slot::new(NodeName::Balancer, Component::Haproxy)], Duration::ZERO, true).await
    }
}
