//! Performs a scenario's steps.

use std::sync::Arc;

use anyhow::{Result, bail};

use super::Audience;
use crate::cluster::Cluster;
use crate::history::Event;
use crate::invariant::Need;
use crate::plan::LocalVersions;
use crate::rollout;
use crate::scenario::{Scenario, Step, Upgrade};
use crate::text::{cause, list, seconds};

pub struct Performer<'a> {
    pub cluster: &'a Arc<Cluster>,
    pub scenario: &'a Scenario,
    pub local: &'a LocalVersions,
    pub audience: &'a dyn Audience,
}

impl Performer<'_> {
    /// A step that fails ends the steps, and keeps the run from holding.
    pub async fn perform_all(&self) {
        for (number, step) in (1..).zip(&self.scenario.steps) {
            let recorder = &self.cluster.recorder;
            recorder.record(Event::StepBegan { step: format!("{number}"), what: describe(step) });
            let error = self.perform(step).await.err();
            recorder.record(Event::StepEnded { step: format!("{number}"), error: error.as_ref().map(cause) });
            if error.is_some() {
                return;
            }
        }
    }

    async fn perform(&self, step: &Step) -> Result<()> {
        match step {
            Step::Upgrade(upgrade) => self.upgrade(upgrade).await,
            Step::Observe(period) => {
                self.audience.waiting("observing", period.0);
                tokio::time::sleep(period.0).await;
                Ok(())
            }
        }
    }

    async fn upgrade(&self, upgrade: &Upgrade) -> Result<()> {
        let is_judged =
            self.scenario.invariants.iter().any(|invariant| invariant.check.rule().needs() == Need::Upgrade);
        match rollout::upgrade(self.cluster, upgrade, self.local).await? {
            // With nothing to call it a violation, a stall must still not pass for an upgrade that held.
            Some(stall) if !is_judged => bail!("the rollout stalled: {}", stall.why),
            _ => Ok(()),
        }
    }
}

fn describe(step: &Step) -> String {
    match step {
        Step::Upgrade(upgrade) => {
            let etcd = upgrade.etcd.iter().map(|build| format!("etcd {}", build.value));
            format!("upgrade to {}", list(upgrade.to.iter().map(|build| build.to_string()).chain(etcd)))
        }
        Step::Observe(period) => format!("observe for {}", seconds(period.0)),
    }
}
