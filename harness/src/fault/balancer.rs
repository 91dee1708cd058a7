//! Faults that change how the balancer behaves.

use std::time::Duration;

use anyhow::{Result, ensure};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::node::Nodes;
use super::process::hold_down;
use super::{Effect, Fault, Lasting};
use crate::cluster::Tweak;
use crate::component::Component;
use crate::node::{NodeName, Slot};
use crate::plan::Walk;
use crate::scenario::HealthCheck;
use crate::step::Cue;
use crate::text::list;
use crate::value::{Period, Target};
use crate::wait::until;
use crate::yaml::At;

/// Changes the settings, and waits until HAProxy's statistics `show` it.
async fn tweak(
    cue: &Cue,
    effect: &mut Effect,
    tweaks: Vec<Tweak>,
    show: impl AsyncFn() -> Result<String>,
) -> Result<()> {
    let (cluster, key) = (cue.cluster.clone(), effect.key());
    effect.nodes.push(NodeName::Balancer);
    effect.undone_by(async move { cluster.balancer().untweak(&key).await });
    cue.cluster.balancer().tweak(&effect.key(), tweaks).await?;
    effect.proved(until(Duration::from_secs(10), || show()).await?);
    Ok(())
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename = "<short>", deny_unknown_fields)]
#[schemars(rename = "Check", extend("x-short" = true))]
pub struct Check {
    check: HealthCheck,
}

#[async_trait(?Send)]
impl Fault for Check {
    fn review(&self, walk: &mut Walk) {
        walk.kubernetes();
    }

    async fn inject(&self, cue: &Cue, effect: &mut Effect) -> Result<()> {
        let layer = if self.check == HealthCheck::Tcp { "L4OK" } else { "L7" };
        let show = async || {
            let results = cue.cluster.balancer().column("check_status").await?;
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename = "<short>", deny_unknown_fields)]
#[schemars(rename = "IdleTimeout", extend("x-short" = true))]
pub struct IdleTimeout {
    timeout: Period,
}

#[async_trait(?Send)]
impl Fault for IdleTimeout {
    fn review(&self, walk: &mut Walk) {
        walk.kubernetes();
    }

    async fn inject(&self, cue: &Cue, effect: &mut Effect) -> Result<()> {
        let show = async || {
            cue.cluster.balancer().serving().await?;
            Ok(format!("HAProxy has reloaded with an idle timeout of {}", self.timeout))
        };
        tweak(cue, effect, vec![Tweak::IdleTimeout(self.timeout)], show).await
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename = "<short>", deny_unknown_fields)]
#[schemars(rename = "Pin", extend("x-short" = true))]
pub struct Pin {
    node: At<Target>,
}

#[async_trait(?Send)]
impl Fault for Pin {
    fn review(&self, walk: &mut Walk) {
        walk.one_target(&self.node);
        walk.runs(std::slice::from_ref(&self.node), Component::Apiserver, self.node.at);
    }

    async fn inject(&self, cue: &Cue, effect: &mut Effect) -> Result<()> {
        let node = cue.node(&self.node).await?;
        effect.nodes = vec![node];
        let show = async || {
            let mut weights = cue.cluster.balancer().column("weight").await?;
            weights.retain(|_, weight| weight != "0");
            ensure!(weights.keys().eq([&node]), "it sends to {}", list(weights.keys()));
            Ok(format!("{node} is the one backend with any weight"))
        };
        tweak(cue, effect, vec![Tweak::Pin(node)], show).await
    }
}

/// These backends get new connections even when they are dead, drained or deleted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Keep(Nodes);

#[async_trait(?Send)]
impl Fault for Keep {
    fn review(&self, walk: &mut Walk) {
        walk.targets(&self.0.node);
        walk.runs(&self.0.node, Component::Apiserver, walk.here);
    }

    async fn inject(&self, cue: &Cue, effect: &mut Effect) -> Result<()> {
        let nodes = cue.nodes(&self.0.node).await?;
        effect.nodes = nodes.clone();
        let show = async || {
            let statuses = cue.cluster.balancer().column("status").await?;
            ensure!(
                nodes.iter().all(|node| statuses.get(node).is_some_and(|status| status == "no check")),
                "it still checks"
            );
            Ok(format!("it no longer checks {}", list(&nodes)))
        };
        tweak(cue, effect, nodes.iter().copied().map(Tweak::Keep).collect(), show).await
    }
}

/// Every connection through it is cut.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Restart {}

#[async_trait(?Send)]
impl Fault for Restart {
    fn review(&self, walk: &mut Walk) {
        walk.kubernetes();
    }

    fn lasting(&self) -> Lasting {
        Lasting::Momentary
    }

    async fn inject(&self, cue: &Cue, effect: &mut Effect) -> Result<()> {
        effect.nodes = vec![NodeName::Balancer];
        hold_down(cue, effect, &[Slot::new(NodeName::Balancer, Component::Haproxy)], Duration::ZERO, true).await
    }
}
