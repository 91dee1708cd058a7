//! A rollout that the user's own command performs.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use async_trait::async_trait;
use tokio::sync::SetOnce;

use rollproof_agent::wait::until;
use rollproof_cluster::recorder::Recorder;
use rollproof_core::component::Component;
use rollproof_core::history::{Event, Goal, Health, Stall};
use rollproof_core::node::{NodeName, Slot};
use rollproof_core::text::cause;
use rollproof_core::version::{Build, Version};
use rollproof_scenario::step::Upgrade;

use super::Access;
use super::command::Commands;
use crate::context::{RolloutPerformer, StepContext};

const API: Slot = Slot { node: NodeName::Balancer, component: Component::Apiserver };

/// How long the cluster may take to show its new version once the command has ended.
const VERSION_TIMEOUT: Duration = Duration::from_secs(60);

/// Its address may lead to any of its apiservers.
const VERSION_READINGS: usize = 60;

pub struct CommandRollouts {
    pub(super) commands: Commands,
    pub(super) access: Arc<Access>,
    pub(super) lost: Arc<SetOnce<String>>,
}

#[async_trait(?Send)]
impl RolloutPerformer for CommandRollouts {
    async fn upgrade(&self, ctx: &StepContext, upgrade: &Upgrade) -> Result<Option<Stall>> {
        let (recorder, step, to) = (&ctx.runner.recorder, ctx.path.clone(), upgrade.to.as_deref());
        recorder.record(Event::RolloutBegan { step: step.clone() });
        let failure = match self.commands.run("upgrade", &self.commands.spec.upgrade, to).await {
            Ok(failure) => failure,
            // A command that cannot be run says nothing of the cluster, so it ends the run, and not just the step.
            Err(error) => {
                let _ = self.lost.set(format!("{error:#}"));
                return std::future::pending().await;
            }
        };
        let wanted = to.and_then(Build::release);
        if failure.is_none() {
            let _ = until(VERSION_TIMEOUT, || self.record_version(recorder, wanted)).await;
        }
        let (goals, stall) =
            (vec![Goal { slot: API, version: wanted.cloned() }], failure.map(|why| Stall { slot: None, why }));
        recorder.record(Event::RolloutEnded { step, goals, stall: stall.clone() });
        // A later command must not go on from a cluster that is half upgraded.
        ctx.runner.halted.set(stall.is_some());
        Ok(stall)
    }
}

impl CommandRollouts {
    /// Records nothing unless it finds an apiserver at the wrong version or failing, or has taken all its readings.
    async fn record_version(&self, recorder: &Recorder, wanted: Option<&Version>) -> Result<()> {
        // Providers add their own suffix, as in 1.33.4-eks-1.
        let plain = |version: Version| if Some(&version) == wanted { version } else { version.without_suffix() };
        let is_right = |answer: &Result<Version>| {
            answer.as_ref().is_ok_and(|reported| wanted.is_none_or(|wanted| wanted == reported))
        };
        let (mut answer, mut readings) = (self.access.version().await.map(plain), 1);
        while is_right(&answer) && wanted.is_some() && readings < VERSION_READINGS {
            (answer, readings) = (self.access.version().await.map(plain), readings + 1);
        }
        let health =
            Health { slot: API, version: answer.as_ref().ok().cloned(), not_ready: answer.as_ref().err().map(cause) };
        recorder.record(Event::Health(Box::new(health)));
        ensure!(is_right(&answer), "it is not at its version");
        Ok(())
    }
}
