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
use crate::context::{ClusterContext, PhaseEvent, StepContext};

#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    /// A delay that outlasts the steps is waited out.
    Run,
    /// A fault that comes after the rollout has missed it.
    Rollout,
}

/// Does `work` with `triggers` armed, and then waits for those that have fired.
pub async fn with_triggers<T>(
    triggers: &[At<Trigger>],
    ctx: &StepContext,
    scope: Scope,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    let over = CancellationToken::new();
    let armed = (1..).zip(triggers).map(|(number, trigger)| {
        let mut ctx = ctx.part(format!("fault-{number}"));
        ctx.logs_since = ctx.runner.log_ends();
        let phase_events = trigger.moment.as_ref().map(|_| ctx.runner.phases.listen());
        fire(trigger, ctx, phase_events, scope, &over)
    });
    let (fired, result) = tokio::join!(biased; join_all(armed), async { (work.await, over.cancel()).0 });
    fired.into_iter().collect::<Result<()>>().and(result)
}

async fn fire(
    trigger: &Trigger,
    mut ctx: StepContext,
    phase_events: Option<mpsc::UnboundedReceiver<PhaseEvent>>,
    scope: Scope,
    over: &CancellationToken,
) -> Result<()> {
    let mut phase_event = None;
    if let (Some(moment), Some(phase_events)) = (&trigger.moment, phase_events) {
        phase_event =
            over.run_until_cancelled(wait_for_phase(moment, &ctx.on_cluster()?, phase_events)).await.flatten();
        let Some(PhaseEvent { node, .. }) = phase_event else {
            let who = moment.node.as_ref().map_or("no node".to_owned(), |node| format!("{} never", node.value));
            return record_miss(trigger, &ctx, &format!("{who} reached the phase `{}`", moment.phase));
        };
        ctx.upgrading = Some(node);
        ctx.logs_since = ctx.runner.log_ends();
    }
    let _held = phase_event.take_if(|_| trigger.hold);
    ctx.phase_event = Rc::new(RefCell::new(phase_event.filter(|_| trigger.when.is_none() && trigger.after.is_none())));
    if let Some(condition) = &trigger.when
        && !matches!(
            over.run_until_cancelled(condition::wait_for(condition, &ctx.on_cluster()?, FOREVER)).await,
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
    (sequence(&ctx, &trigger.steps).await, ctx.phase_event.take()).0
}

fn record_miss(trigger: &Trigger, ctx: &StepContext, why: &str) -> Result<()> {
    let faults: Vec<_> = trigger.steps.iter().flat_map(|step| step.faults()).collect();
    let first = trigger.steps.iter().find(|step| step.is_enabled()).map(|step| step.name());
    miss(ctx, if faults.is_empty() { first.into_iter().collect() } else { faults }, why);
    Ok(())
}

/// A trigger's wait ends with its scope.
const FOREVER: Duration = Duration::from_secs(100 * 366 * 86_400);

async fn wait_for_phase(
    moment: &AtPhase,
    ctx: &ClusterContext,
    mut phase_events: mpsc::UnboundedReceiver<PhaseEvent>,
) -> Option<PhaseEvent> {
    loop {
        let phase_event = phase_events.recv().await?;
        let is_meant = || async {
            moment.node.is_none()
                || ctx.resolve(moment.node.as_slice()).await.is_ok_and(|nodes| nodes.contains(&phase_event.node))
        };
        if phase_event.phase == moment.phase && is_meant().await {
            return Some(phase_event);
        }
    }
}
