//! Steps that wait, and steps that hold other steps.

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use futures::future::join_all;

use rollproof_core::text::seconds;
use rollproof_scenario::step::Chaos;
use rollproof_scenario::step::flow::{Heal, Observe, Parallel, Repeat, Sequence, Wait};

use super::runner::{perform, sequence};
use super::{Act, BaseAct};
use crate::condition;
use crate::context::{BaseCue, Cue};

#[async_trait(?Send)]
impl BaseAct for Observe {
    async fn perform(&self, cue: &BaseCue) -> Result<()> {
        cue.begin_waiting("observing", self.0.0);
        tokio::time::sleep(self.0.0).await;
        Ok(())
    }
}

#[async_trait(?Send)]
impl Act for Wait {
    async fn perform(&self, cue: &Cue) -> Result<()> {
        cue.begin_waiting(&format!("step {}", cue.path), self.within.0);
        let cue = &cue.since(self.since.as_ref())?;
        condition::comes(&self.condition, cue, self.within.0)
            .await
            .with_context(|| format!("waited {}", seconds(self.within.0)))
    }
}

#[async_trait(?Send)]
impl BaseAct for Repeat {
    async fn perform(&self, cue: &BaseCue) -> Result<()> {
        let mut since = cue.logs_since.clone();
        for round in 1..=*self.times {
            let round = BaseCue { logs_since: since, ..cue.part(format!("round-{round}")) };
            sequence(&round, &self.steps).await?;
            since = cue.director.log_ends();
            // Steps that wait for nothing must not keep Ctrl-C from being heard.
            tokio::task::yield_now().await;
        }
        Ok(())
    }
}

#[async_trait(?Send)]
impl BaseAct for Sequence {
    async fn perform(&self, cue: &BaseCue) -> Result<()> {
        sequence(cue, &self.0).await
    }
}

#[async_trait(?Send)]
impl BaseAct for Parallel {
    /// One that fails does not cut the others short, which could leave a fault half made.
    async fn perform(&self, cue: &BaseCue) -> Result<()> {
        let wanted = (1..).zip(&self.0).filter(|(_, step)| step.is_wanted());
        join_all(wanted.map(|(number, step)| perform(cue.part(number), step))).await.into_iter().collect()
    }
}

#[async_trait(?Send)]
impl BaseAct for Chaos {
    async fn perform(&self, _: &BaseCue) -> Result<()> {
        anyhow::bail!("its faults have not been drawn")
    }
}

#[async_trait(?Send)]
impl BaseAct for Heal {
    async fn perform(&self, cue: &BaseCue) -> Result<()> {
        for id in &self.0 {
            ensure!(!cue.director.unbegun.borrow().contains(id.as_str()), "`{}` has not begun yet", id.value);
        }
        cue.director
            .faults
            .heal(|fault| self.0.is_empty() || self.0.iter().any(|id| Some(&id.value) == fault.id.as_ref()))
            .await
    }
}
