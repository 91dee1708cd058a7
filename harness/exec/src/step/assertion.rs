//! Steps that hold the cluster to a condition. `guard` checks a precondition, and `expect` is judged.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use async_trait::async_trait;

use rollproof_core::history::{Event, Expected};
use rollproof_core::text::{cause, seconds};
use rollproof_scenario::condition::Condition;
use rollproof_scenario::step::assertion::{Expect, Guard};

use super::PerformOnCluster;
use crate::condition::{self, Unmet};
use crate::context::ClusterContext;

const POLL: Duration = Duration::from_millis(200);

/// A line is on its way for a moment after it was printed.
const LOG_DELAY: Duration = Duration::from_secs(1);

#[async_trait(?Send)]
impl PerformOnCluster for Guard {
    async fn perform(&self, ctx: &ClusterContext) -> Result<()> {
        let ctx = ctx.with_logs_since(ctx.runner.first_logs.clone()).since(self.since.as_ref())?;
        ctx.begin_waiting(&format!("step {}", ctx.path), self.within.0);
        condition::wait_for(&self.condition, &ctx, self.within.0)
            .await
            .context("the state that this guards was not reached")
    }
}

#[derive(Debug, thiserror::Error)]
#[error("after {}", seconds(*.0))]
struct TimeRanOut(Duration);

/// Only a question that is asked after the time is up can find it late, so a slow harness causes no violation.
async fn is_met(expect: &Expect, ctx: &ClusterContext) -> Result<()> {
    let (began, limit) = (Instant::now(), expect.within.0);
    if let Condition::Log(_) = expect.condition {
        return condition::wait_for(&expect.condition, ctx, limit + LOG_DELAY).await;
    }
    loop {
        let is_last = began.elapsed() >= limit;
        match condition::holds(&expect.condition, ctx).await {
            Ok(()) => break,
            Err(error) if is_last && limit.is_zero() => return Err(error),
            Err(error) if is_last => return Err(error.context(TimeRanOut(limit))),
            Err(_) => tokio::time::sleep(POLL.min(limit.saturating_sub(began.elapsed()))).await,
        }
    }
    let met = Instant::now();
    while met.elapsed() < expect.throughout.0 {
        tokio::time::sleep(POLL).await;
        condition::holds(&expect.condition, ctx)
            .await
            .with_context(|| format!("it was met for {}", seconds(met.elapsed())))?;
    }
    Ok(())
}

#[async_trait(?Send)]
impl PerformOnCluster for Expect {
    async fn perform(&self, ctx: &ClusterContext) -> Result<()> {
        let (recorder, ctx) = (&ctx.cluster.recorder, ctx.since(self.since.as_ref())?);
        let (sent, length) = (recorder.now(), self.within.0 + self.throughout.0);
        if !length.is_zero() {
            ctx.begin_waiting(&format!("step {}", ctx.path), length);
        }
        let (unmet, late) = match is_met(self, &ctx).await {
            Ok(()) => (None, false),
            Err(error) => match error.downcast_ref::<Unmet>() {
                // A wrong answer to a request is wrong, however long it was asked.
                Some(unmet) if matches!(self.condition, Condition::Request(_)) => (Some(cause(&error)), unmet.is_late),
                Some(unmet) => (Some(cause(&error)), unmet.is_late || error.is::<TimeRanOut>()),
                None => return Err(error.context("it could not be asked")),
            },
        };
        recorder.record(Event::Expected(Expected { sent, step: ctx.path.clone(), id: ctx.id.clone(), unmet, late }));
        Ok(())
    }
}
