//! The step loop. Every driver runs through it.

use std::rc::Rc;

use anyhow::Result;

use rollproof_core::history::Event;
use rollproof_core::text::cause;
use rollproof_core::yaml::At;
use rollproof_scenario::step::Step;
use rollproof_scenario::{Scenario, dispatch_action};

use super::BaseAct;
use super::trigger::{self, Scope};
use crate::context::{BaseCue, Director, Effect};
use crate::fault::Fault;

/// A step that fails ends the steps, and keeps the run from holding.
pub async fn perform_steps(scenario: &Scenario, director: &Rc<Director>) {
    let cue = BaseCue::first(director.clone());
    let _ = trigger::beside(&scenario.faults, &cue, Scope::Run, sequence(&cue, &scenario.steps)).await;
}

/// Performs `steps` in order, until one fails.
pub(super) async fn sequence(parent: &BaseCue, steps: &[At<Step>]) -> Result<()> {
    let (mut since, mut result) = (parent.logs_since.clone(), Ok(()));
    for (number, step) in (1..).zip(steps).filter(|(_, step)| step.is_wanted()) {
        let mut cue = parent.part(number);
        cue.logs_since = std::mem::replace(&mut since, parent.director.log_ends());
        match result {
            Ok(()) if parent.director.halted.get() => break,
            Ok(()) => result = perform(cue, step).await,
            Err(_) => miss(&cue, step.faults(), "an earlier step failed"),
        }
    }
    result
}

enum Performer<'a> {
    Step(&'a dyn BaseAct),
    Fault(&'a dyn Fault),
}

pub(super) async fn perform(mut cue: BaseCue, step: &Step) -> Result<()> {
    cue.id = step.id.clone();
    let (director, path) = (&cue.director, || cue.path.clone());
    director.logs_by_step.borrow_mut().extend(cue.id.clone().map(|id| (id, director.log_ends())));
    director.recorder.record(Event::StepBegan { step: path(), id: step.id.clone(), what: step.describe() });
    let result = match dispatch_action!(&step.action => Performer) {
        Performer::Step(act) => act.perform(&cue).await,
        Performer::Fault(fault) => {
            director.unbegun.borrow_mut().remove(step.name());
            let inject = async |effect: &mut Effect| fault.inject(&cue.on_cluster()?, effect).await;
            director.faults.inject(step, fault.lasting(), &cue, inject).await
        }
    };
    director.recorder.record(Event::StepEnded { step: path(), error: result.as_ref().err().map(cause) });
    result
}

pub(super) fn miss(cue: &BaseCue, faults: Vec<&str>, why: &str) {
    for (number, name) in (1..).zip(faults) {
        cue.director.unbegun.borrow_mut().remove(name);
        let step = format!("{}.missed-{number}", cue.path);
        cue.director.recorder.record(Event::FaultMissed { step, name: name.to_owned(), why: why.to_owned() });
    }
}
