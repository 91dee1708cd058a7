//! The step loop. Every driver runs through it.

use std::rc::Rc;

use anyhow::Result;

use rollproof_core::history::{Event, StepDetails};
use rollproof_core::text::{brief, cause};
use rollproof_core::yaml::At;
use rollproof_scenario::step::Step;
use rollproof_scenario::{Scenario, dispatch_action};

use super::Perform;
use super::trigger::{self, Scope};
use crate::context::{Effect, StepContext, StepRunner};
use crate::fault::Inject;

/// A step that fails ends the steps, and keeps the run from holding. Returns whether none did.
pub async fn perform_steps(scenario: &Scenario, runner: &Rc<StepRunner>) -> bool {
    let ctx = StepContext::first(runner.clone());
    trigger::with_triggers(&scenario.faults, &ctx, Scope::Run, sequence(&ctx, &scenario.steps)).await.is_ok()
}

/// Performs `steps` in order, until one fails.
pub(super) async fn sequence(parent: &StepContext, steps: &[At<Step>]) -> Result<()> {
    let (mut since, mut result) = (parent.logs_since.clone(), Ok(()));
    for (number, step) in (1..).zip(steps).filter(|(_, step)| step.is_enabled()) {
        let mut ctx = parent.part(number);
        ctx.logs_since = std::mem::replace(&mut since, parent.runner.log_ends());
        match result {
            Ok(()) if parent.runner.halted.get() => break,
            Ok(()) => result = perform(ctx, step).await,
            Err(_) => miss(&ctx, step.faults(), "an earlier step failed"),
        }
    }
    result
}

enum Performer<'a> {
    Step(&'a dyn Perform),
    Fault(&'a dyn Inject),
}

pub(super) async fn perform(mut ctx: StepContext, step: &Step) -> Result<()> {
    ctx.id = step.id.clone();
    let (runner, path) = (&ctx.runner, || ctx.path.clone());
    runner.logs_by_step.borrow_mut().extend(ctx.id.clone().map(|id| (id, runner.log_ends())));
    runner.recorder.record(Event::StepBegan { step: path(), id: step.id.clone(), what: step.describe() });
    if let Some(details) = step.details() {
        let details = brief(&runner.recorder.secrets().hide(&details), 300);
        runner.recorder.record(Event::StepDetails(StepDetails { step: path(), details }));
    }
    let result = match dispatch_action!(&step.action => Performer) {
        Performer::Step(action) => action.perform(&ctx).await,
        Performer::Fault(fault) => {
            runner.pending_faults.borrow_mut().remove(step.name());
            let inject = async |effect: &mut Effect| fault.inject(&ctx.on_cluster()?, effect).await;
            runner.faults.inject(step, fault.lifetime(), &ctx, inject).await
        }
    };
    runner.recorder.record(Event::StepEnded { step: path(), error: result.as_ref().err().map(cause) });
    result
}

pub(super) fn miss(ctx: &StepContext, faults: Vec<&str>, why: &str) {
    for (number, name) in (1..).zip(faults) {
        ctx.runner.pending_faults.borrow_mut().remove(name);
        let step = format!("{}.missed-{number}", ctx.path);
        ctx.runner.recorder.record(Event::FaultMissed { step, name: name.to_owned(), why: why.to_owned() });
    }
}
