//! Steps that wait, and steps that hold other steps.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use futures::future::join_all;

use rollproof_core::text::seconds;
use rollproof_scenario::condition::Condition::{Command, EtcdDelete, EtcdGet, EtcdPut, EtcdTxn};
use rollproof_scenario::step::Chaos;
use rollproof_scenario::step::flow::{Heal, Observe, Parallel, Repeat, Sequence, Wait};

use super::runner::{perform, sequence};
use super::{Perform, PerformOnCluster};
use crate::condition;
use crate::context::{ClusterContext, StepContext};

/// When a limit has passed sooner on the run's clock than on the host's. Time does not skip during it.
const LAST_TRY: Duration = Duration::from_secs(1);

#[async_trait(?Send)]
impl Perform for Observe {
    async fn perform(&self, ctx: &StepContext) -> Result<()> {
        ctx.begin_waiting("observing", self.0.0);
        ctx.long_wait(ctx.runner.recorder.sleep(self.0.0)).await;
        Ok(())
    }
}

#[async_trait(?Send)]
impl PerformOnCluster for Wait {
    async fn perform(&self, ctx: &ClusterContext) -> Result<()> {
        ctx.begin_waiting(&format!("step {}", ctx.path), self.within.0);
        let ctx = &ctx.since(self.since.as_ref())?;
        let waiting = async {
            tokio::select! {
                biased;
                result = condition::wait_for(&self.condition, ctx, self.within.0) => Some(result),
                () = ctx.cluster.recorder.sleep(self.within.0), if ctx.cluster.needs.speed.is_some() => None,
            }
        };
        // These wait for what keeps real time.
        let is_real = matches!(self.condition, Command(_) | EtcdGet(_) | EtcdPut(_) | EtcdDelete(_) | EtcdTxn(_));
        match if is_real { waiting.await } else { ctx.long_wait(waiting).await } {
            Some(result) => result,
            None => condition::wait_for(&self.condition, ctx, LAST_TRY).await,
        }
        .with_context(|| format!("waited {}", seconds(self.within.0)))
    }
}

#[async_trait(?Send)]
impl Perform for Repeat {
    async fn perform(&self, ctx: &StepContext) -> Result<()> {
        let mut since = ctx.logs_since.clone();
        for round in 1..=*self.times {
            let round = StepContext { logs_since: since, ..ctx.part(format!("round-{round}")) };
            sequence(&round, &self.steps).await?;
            since = ctx.runner.log_ends();
            // Steps that wait for nothing must not keep Ctrl-C from being heard.
            tokio::task::yield_now().await;
        }
        Ok(())
    }
}

#[async_trait(?Send)]
impl Perform for Sequence {
    async fn perform(&self, ctx: &StepContext) -> Result<()> {
        sequence(ctx, &self.0).await
    }
}

#[async_trait(?Send)]
impl Perform for Parallel {
    /// One that fails does not cut the others short, which could leave a fault half made.
    async fn perform(&self, ctx: &StepContext) -> Result<()> {
        let wanted = (1..).zip(&self.0).filter(|(_, step)| step.is_enabled());
        join_all(wanted.map(|(number, step)| perform(ctx.part(number), step))).await.into_iter().collect()
    }
}

#[async_trait(?Send)]
impl Perform for Chaos {
    async fn perform(&self, _: &StepContext) -> Result<()> {
        anyhow::bail!("its faults have not been drawn")
    }
}

#[async_trait(?Send)]
impl Perform for Heal {
    async fn perform(&self, ctx: &StepContext) -> Result<()> {
        for id in &self.0 {
            ensure!(!ctx.runner.pending_faults.borrow().contains(id.as_str()), "`{}` has not begun yet", id.value);
        }
        ctx.runner
            .faults
            .heal(|fault| self.0.is_empty() || self.0.iter().any(|id| Some(&id.value) == fault.id.as_ref()))
            .await
    }
}
