//! Faults that start at a rollout's phase, on a condition, or after a delay, beside the other steps.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use futures::future::join_all;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use rollproof_core::value::Period;
use rollproof_core::yaml::At;
use rollproof_scenario::step::trigger::{AtPhase, Trigger};

use super::runner::{miss, sequence};
use crate::condition;
use crate::context::{Arrival, ClusterContext, StepContext};

#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    /// A delay that outlasts the steps is waited out.
    Run,
    /// A fault that comes after the rollout has missed it.
    Rollout,
}

/// Does `work` with `triggers` armed, and then waits for those that have struck.
pub async fn beside<T>(
    triggers: &[At<Trigger>],
    ctx: &StepContext,
    scope: Scope,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    let over = CancellationToken::new();
    let armed = (1..).zip(triggers).map(|(number, trigger)| {
        let mut ctx = ctx.part(format!("fault-{number}"));
        ctx.logs_since = ctx.runner.log_ends();
        let arrivals = trigger.moment.as_ref().map(|_| ctx.runner.phases.listen());
        strike(trigger, ctx, arrivals, scope, &over)
    });
    let (struck, result) = tokio::join!(biased; join_all(armed), async { (work.await, over.cancel()).0 });
    struck.into_iter().collect::<Result<()>>().and(result)
}

async fn strike(
    trigger: &Trigger,
    mut ctx: StepContext,
    arrivals: Option<mpsc::UnboundedReceiver<Arrival>>,
    scope: Scope,
    over: &CancellationToken,
) -> Result<()> {
    let mut arrival = None;
    if let (Some(moment), Some(arrivals)) = (&trigger.moment, arrivals) {
        arrival = over.run_until_cancelled(arrival_at(moment, &ctx.on_cluster()?, arrivals)).await.flatten();
        let Some(Arrival { node, .. }) = arrival else {
            let who = moment.node.as_ref().map_or("no node".to_owned(), |node| format!("{} never", node.value));
            return record_miss(trigger, &ctx, &format!("{who} reached the phase `{}`", moment.phase));
        };
        ctx.upgrading = Some(node);
        ctx.logs_since = ctx.runner.log_ends();
    }
    let _held = arrival.take_if(|_| trigger.hold);
    ctx.arrival = Rc::new(RefCell::new(arrival.filter(|_| trigger.when.is_none() && trigger.after.is_none())));
    if let Some(condition) = &trigger.when
        && !matches!(
            over.run_until_cancelled(condition::comes(condition, &ctx.on_cluster()?, FOREVER)).await,
            Some(Ok(()))
        )
    {
        return record_miss(trigger, &ctx, "its condition was never met");
    }
    if let Some(Period(delay)) = trigger.after {
        let delay = tokio::time::sleep(delay);
        if scope == Scope::Run {
            delay.await;
        } else if over.run_until_cancelled(delay).await.is_none() {
            return record_miss(trigger, &ctx, "the rollout ended before its delay did");
        }
    }
    (sequence(&ctx, &trigger.steps).await, ctx.arrival.take()).0
}

fn record_miss(trigger: &Trigger, ctx: &StepContext, why: &str) -> Result<()> {
    let faults: Vec<_> = trigger.steps.iter().flat_map(|step| step.faults()).collect();
    let first = trigger.steps.iter().find(|step| step.is_wanted()).map(|step| step.name());
    miss(ctx, if faults.is_empty() { first.into_iter().collect() } else { faults }, why);
    Ok(())
}

/// A trigger's wait ends with its scope.
const FOREVER: Duration = Duration::from_secs(100 * 366 * 86_400);

async fn arrival_at(
    moment: &AtPhase,
    ctx: &ClusterContext,
    mut arrivals: mpsc::UnboundedReceiver<Arrival>,
) -> Option<Arrival> {
    loop {
        let arrival = arrivals.recv().await?;
        let is_meant = || async {
            moment.node.is_none()
                || ctx.resolve(moment.node.as_slice()).await.is_ok_and(|nodes| nodes.contains(&arrival.node))
        };
        if arrival.phase == moment.phase && is_meant().await {
            return Some(arrival);
        }
    }
}
