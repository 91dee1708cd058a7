//! Steps that wait, and steps that hold other steps.

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use futures::future::join_all;

use rollproof_core::text::seconds;
use rollproof_scenario::step::Chaos;
use rollproof_scenario::step::flow::{Heal, Observe, Parallel, Repeat, Sequence, Wait};

use super::{Act, Cue};
use crate::condition;

#[async_trait(?Send)]
impl Act for Observe {
    async fn perform(&self, cue: &Cue) -> Result<()> {
        cue.begin_waiting("observing", self.0.0);
        tokio::time::sleep(self.0.0).await;
        Ok(())
    }
}

#[async_trait(?Send)]
impl Act for Wait {
    async fn perform(&self, cue: &Cue) -> Result<()> {
        cue.begin_waiting(&format!("step {}", cue.path), self.within.0);
        let cue = &cue.clone().since(self.since.as_ref())?;
        condition::comes(&self.condition, cue, self.within.0)
            .await
            .with_context(|| format!("waited {}", seconds(self.within.0)))
    }
}

#[async_trait(?Send)]
impl Act for Repeat {
    async fn perform(&self, cue: &Cue) -> Result<()> {
        let mut since = cue.logs_since.clone();
        for round in 1..=*self.times {
            let round = Cue { logs_since: since, ..cue.part(format!("round-{round}")) };
            round.sequence(&self.steps).await?;
            since = cue.cluster.logs.ends().borrow().clone();
            // Steps that wait for nothing must not keep Ctrl-C from being heard.
            tokio::task::yield_now().await;
        }
        Ok(())
    }
}

#[async_trait(?Send)]
impl Act for Sequence {
    async fn perform(&self, cue: &Cue) -> Result<()> {
        cue.sequence(&self.0).await
    }
}

#[async_trait(?Send)]
impl Act for Parallel {
    /// One that fails does not cut the others short, which could leave a fault half made.
    async fn perform(&self, cue: &Cue) -> Result<()> {
        let wanted = (1..).zip(&self.0).filter(|(_, step)| step.is_wanted());
        join_all(wanted.map(|(number, step)| cue.part(number).perform(step))).await.into_iter().collect()
    }
}

#[async_trait(?Send)]
impl Act for Chaos {
    async fn perform(&self, _: &Cue) -> Result<()> {
        anyhow::bail!("its faults have not been drawn")
    }
}

#[async_trait(?Send)]
impl Act for Heal {
    async fn perform(&self, cue: &Cue) -> Result<()> {
        for id in &self.0 {
            ensure!(!cue.director.unbegun.borrow().contains(id.as_str()), "`{}` has not begun yet", id.value);
        }
        cue.director
            .faults
            .heal(|fault| self.0.is_empty() || self.0.iter().any(|id| Some(&id.value) == fault.id.as_ref()))
            .await
    }
}
