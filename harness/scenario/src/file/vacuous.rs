//! What would hold whatever the cluster did. `validate` refuses it, and a stored run that has it is inconclusive.

use rollproof_core::yaml::At;

use super::Scenario;
use crate::condition::Condition;
use crate::invariant::{Check, Invariant};
use crate::step::{Action, Step};

/// Why a check cannot fail, and what to do about it.
pub struct Vacuous {
    pub why: &'static str,
    pub help: &'static str,
}

impl Vacuous {
    pub fn of_check(check: &Check) -> Option<Self> {
        match check {
            Check::LogHolds(log) if log.min == Some(0) && log.max.is_none() => Some(Self {
                why: "with `min: 0` and no `max`, this cannot fail",
                help: "remove `min` to forbid the line, or raise it to require the line",
            }),
            Check::Timing(timing) if timing.min.is_some_and(|min| min.0.is_zero()) && timing.max.is_none() => {
                Some(Self { why: "with `min: 0s` and no `max`, this cannot fail", help: "add `max`, or raise `min`" })
            }
            _ => None,
        }
    }

    /// Of the condition of an `expect` step.
    pub fn of_expected(condition: &Condition) -> Option<Self> {
        let accepts_anything = match condition {
            Condition::Request(request) => request.may_fail,
            Condition::EtcdGet(on_member) => {
                let get = &on_member.operation;
                let reads_values = get.equals.is_some() || get.matches.is_some() || get.lacks.is_some();
                on_member.may_fail && !reads_values && !get.absent && get.count.is_none()
            }
            Condition::EtcdPut(put) => put.may_fail,
            Condition::EtcdDelete(delete) => delete.may_fail,
            Condition::EtcdTxn(txn) => txn.may_fail && txn.operation.succeeds.is_none(),
            Condition::Watched(watched) => {
                let asks_more = watched.max_events.is_some() || watched.ended.is_some() || watched.reads_lines();
                return (watched.events == Some(0) && !asks_more).then_some(Self {
                    why: "with `events: 0` alone, this `expect` cannot fail",
                    help: "`events` is a minimum; for no event, write `maxEvents: 0`",
                });
            }
            _ => false,
        };
        accepts_anything.then_some(Self {
            why: "with `mayFail`, this `expect` cannot fail",
            help: "remove `mayFail`, or make it a step of its own",
        })
    }
}

impl Scenario {
    pub(super) fn performed_steps(&self) -> Vec<&At<Step>> {
        performed(self.steps.iter().chain(self.faults.iter().flat_map(|trigger| &trigger.steps)))
    }

    /// Whether none is written, or all are skipped.
    pub fn has_no_step(&self) -> bool {
        self.performed_steps().is_empty()
    }

    /// Why it says nothing of the cluster that `invariant` was not violated, if the scenario shows that.
    pub fn why_vacuous(&self, invariant: &Invariant) -> Option<String> {
        let Check::Expectations(expectations) = &invariant.check else {
            return Vacuous::of_check(&invariant.check).map(|vacuous| vacuous.why.to_owned());
        };
        self.performed_steps().into_iter().find_map(|step| match &step.action {
            Action::Expect(expect) if expectations.covers(step.id.as_ref()) => {
                Vacuous::of_expected(&expect.condition).map(|vacuous| format!("{}: {}", step.describe(), vacuous.why))
            }
            _ => None,
        })
    }
}

/// Those of `steps` that would be performed, at any depth, without the steps that only hold others.
fn performed<'a>(steps: impl IntoIterator<Item = &'a At<Step>>) -> Vec<&'a At<Step>> {
    let of_step = |step: &'a At<Step>| match &step.value.action {
        Action::Repeat(repeat) if *repeat.times == 0 => Vec::new(),
        Action::Repeat(_) | Action::Sequence(_) | Action::Parallel(_) => performed(step.value.parts()),
        _ => [step].into_iter().chain(performed(step.value.parts())).collect(),
    };
    steps.into_iter().filter(|step| step.is_enabled()).flat_map(of_step).collect()
}
