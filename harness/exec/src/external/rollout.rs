//! A rollout that the user's own command performs.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use async_trait::async_trait;
use tokio::sync::SetOnce;

use rollproof_cluster::recorder::Recorder;
use rollproof_core::component::Component;
use rollproof_core::history::{Event, Goal, Health, Stall};
use rollproof_core::node::{NodeName, Slot};
use rollproof_core::text::{cause, seconds};
use rollproof_core::value::Destination;
use rollproof_core::version::{Running, Version};
use rollproof_scenario::step::Upgrade;

use super::Access;
use super::command::Commands;
use super::inventory::Inventory;
use super::nodes::WatchedNodes;
use crate::context::{RolloutPerformer, StepContext};

const API: Slot = Slot { node: NodeName::Balancer, component: Component::Apiserver };

const VERSION_PAUSE: Duration = Duration::from_secs(1);

/// How long the API may take to answer once the command has ended, if no version is awaited.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(60);

/// Its address may lead to any of its apiservers.
const VERSION_READINGS: usize = 60;

pub struct CommandRollouts {
    pub(super) commands: Rc<Commands>,
    pub(super) nodes: Arc<WatchedNodes>,
    pub(super) access: Arc<Access>,
    pub(super) lost: Arc<SetOnce<String>>,
    /// For the command and the wait for its version together.
    pub(super) limit: Duration,
}

#[async_trait(?Send)]
impl RolloutPerformer for CommandRollouts {
    async fn upgrade(&self, ctx: &StepContext, upgrade: &Upgrade) -> Result<Option<Stall>> {
        let (recorder, step, to) = (&ctx.runner.recorder, ctx.path.clone(), upgrade.to.as_deref());
        let before = if self.commands.spec.allow_no_change {
            None
        } else {
            Some(Inventory::take(&self.access, &self.nodes).await)
        };
        recorder.record(Event::RolloutBegan { step: step.clone() });
        let began = Instant::now();
        let mut failure = match self.commands.upgrade(&self.access.context, to).await {
            Ok(failure) => failure,
            // A command that cannot be run says nothing of the cluster, so it ends the run, and not just the step.
            Err(error) => {
                let _ = self.lost.set(format!("{error:#}"));
                return std::future::pending().await;
            }
        };
        let mut version = match to {
            Some(Destination::Build(build)) => build.release().cloned().map(Running::from),
            _ => None,
        };
        if failure.is_none() {
            match (self.wait_for_version(ctx, to, began).await, to) {
                (Some(reported), _) if to.is_none_or(|to| to.is_reached_by(&reported)) => {
                    version = to.map(|_| reported);
                    if let Some(before) = before
                        && !Inventory::take(&self.access, &self.nodes).await.differs_from(&before)
                    {
                        recorder.record(Event::NothingChanged { step: step.clone() });
                    }
                }
                // A goal can name only a release, so the stall says what was wanted.
                (Some(reported), Some(Destination::Minor(minor))) => {
                    version = Some(Version::new(minor.0, minor.1, 0).into());
                    failure =
                        Some(format!("the API reports {reported}, not {minor}, after {}", seconds(began.elapsed())));
                }
                _ => {}
            }
        }
        let (goals, stall) = (vec![Goal { slot: API, version }], failure.map(|why| Stall { slot: None, why }));
        recorder.record(Event::RolloutEnded { step, goals, stall: stall.clone() });
        // A later command must not go on from a cluster that is half upgraded.
        ctx.runner.halted.set(stall.is_some());
        Ok(stall)
    }
}

impl CommandRollouts {
    /// A provider's command may only ask for the upgrade. Returns the last version that the API reported.
    async fn wait_for_version(&self, ctx: &StepContext, to: Option<&Destination>, began: Instant) -> Option<Running> {
        let limit = to.map_or(self.limit.min(began.elapsed() + ANSWER_TIMEOUT), |_| self.limit);
        let (mut is_announced, had_run_out) = (false, Cell::new(false));
        loop {
            let left = limit.saturating_sub(began.elapsed());
            match self.record_version(&ctx.runner.recorder, to, &had_run_out).await {
                Some(reported) if to.is_none_or(|to| to.is_reached_by(&reported)) => return Some(reported),
                reported if left.is_zero() => return reported,
                _ => {}
            }
            if !std::mem::replace(&mut is_announced, true) {
                ctx.begin_waiting("the API is not yet at its version", left);
            }
            tokio::time::sleep(VERSION_PAUSE.min(left)).await;
        }
    }

    /// Records nothing unless it finds an apiserver at the wrong version or failing, or has taken all its readings.
    async fn record_version(
        &self,
        recorder: &Recorder,
        to: Option<&Destination>,
        had_run_out: &Cell<bool>,
    ) -> Option<Running> {
        let is_reached = |reported: &Running| to.is_some_and(|to| to.is_reached_by(reported));
        let read = || async {
            let answer = self.access.version().await;
            if !had_run_out.replace(answer.is_none()) && answer.is_none() {
                recorder.record(Event::CredentialsRanOut {});
            }
            answer
        };
        let (mut answer, mut readings) = (read().await?, 1);
        while answer.as_ref().is_ok_and(is_reached) && readings < VERSION_READINGS {
            (answer, readings) = (read().await?, readings + 1);
        }
        let health =
            Health { slot: API, version: answer.as_ref().ok().cloned(), not_ready: answer.as_ref().err().map(cause) };
        recorder.record(Event::Health(Box::new(health)));
        answer.ok()
    }
}
