//! Tells the failures of a run apart, so that a common one does not hide a rare one beside it.

use std::collections::HashSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use rollproof_core::history::{Ending, Event, Logged, Moment, Record};
use rollproof_scenario::explore::{NO_PANIC, episode_of};
use rollproof_scenario::invariant::Check;

use crate::report::{Cause, RunOutcome, RunRecord};

/// Enough to tell two wordings apart, and short of the operations that some go on to list.
const WORDS: usize = 18;
/// A line is read a moment after it was printed.
const SLACK: Duration = Duration::from_secs(1);

/// The same for runs that broke in the same way.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Symptom {
    pub invariant: String,
    pub kind: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sighting {
    pub symptom: Symptom,
    pub cause: Vec<String>,
    /// The place in the plan of the last episode that had begun.
    pub episode: Option<usize>,
}

/// Earliest first. Each wrong answer and each panic counts by its wording. Outages follow from each other, and from a
/// panic, so only the first counts.
pub fn sightings(run: &RunRecord) -> Vec<Sighting> {
    let RunRecord { scenario, result, records, .. } = run;
    if result.outcome != RunOutcome::Violated || result.ending != Some(Ending::Completed) {
        return Vec::new();
    }
    let is_on_data = |name: &str| {
        let mut checks = scenario.invariants.iter().filter(|one| one.name() == name).map(|one| &one.check);
        checks.any(|check| !check.settings().can_recover() && !matches!(check, Check::Expectations(_)))
    };
    let sighting = |invariant: &str, kind, cause, at| {
        let symptom = Symptom { invariant: invariant.to_owned(), kind };
        (at, Sighting { symptom, cause, episode: episode_at(&records.events, at) })
    };
    let mut all: Vec<(Moment, Sighting)> = Vec::new();
    for Record { at, event } in records.events.iter().filter(|_| result.violated().contains(NO_PANIC)) {
        if let Event::Logged(Logged { watch, slot, first, .. }) = event
            && watch == NO_PANIC
        {
            let cause = vec![format!("{slot} logged `{first}` (at {at}), and its stack is in {}.", slot.log_path())];
            all.push(sighting(NO_PANIC, format!("{}: {}", slot.component, wording(first)), cause, *at));
        }
    }
    let mut rest = result.clone();
    rest.invariants.retain(|invariant| !is_on_data(&invariant.name) && invariant.name != NO_PANIC);
    let outage = rest.first_violation().filter(|_| !has_left_a_fault(&records.events));
    let outage = outage.filter(|(_, first)| all.iter().all(|(panicked, _)| *panicked > first.to + SLACK));
    if let Some(((invariant, first), cause)) = outage.and_then(|first| Some((first, Cause::of(&rest, records)?))) {
        let at = cause.span.map_or(first.from, |span| span.from.max(first.from));
        all.push(sighting(invariant, cause.kind, cause.lines, at));
    }
    for invariant in result.invariants.iter().filter(|invariant| is_on_data(&invariant.name)) {
        for violation in &invariant.violations {
            let kind = format!("{}: {}", invariant.name, wording(&violation.what));
            if all.iter().all(|(_, seen)| seen.symptom.kind != kind) {
                let mut only = result.clone();
                only.invariants.retain(|it| it.name == invariant.name);
                only.invariants.iter_mut().for_each(|it| it.violations = vec![violation.clone()]);
                let cause = Cause::of(&only, records).unwrap_or_default();
                all.push(sighting(&invariant.name, kind, cause.lines, violation.from));
            }
        }
    }
    all.sort_by_key(|(at, _)| *at);
    let mut seen = HashSet::new();
    all.into_iter().map(|(_, sighting)| sighting).filter(|it| seen.insert(it.symptom.kind.clone())).collect()
}

/// With `…` for what it quotes, and for names and numbers.
fn wording(what: &str) -> String {
    let unquoted = what.split('`').step_by(2).collect::<Vec<_>>().join(" … ");
    let is_word = |word: &&str| word.chars().all(char::is_alphabetic);
    let words =
        unquoted.split_whitespace().map(|word| word.trim_matches([',', ':', '!', '.'])).filter(|it| !it.is_empty());
    let mut words: Vec<_> = words.map(|word| Some(word).filter(is_word).unwrap_or("…")).collect();
    words.dedup();
    words.truncate(WORDS);
    words.join(" ")
}

fn episode_at(records: &[Record], at: Moment) -> Option<usize> {
    records.iter().rev().filter(|record| record.at <= at).find_map(|record| match &record.event {
        Event::StepBegan { id: Some(id), .. } => episode_of(id),
        _ => None,
    })
}

/// Whether a step failed before its episode could undo a fault. No cluster need recover from that.
fn has_left_a_fault(records: &[Record]) -> bool {
    let events = || records.iter().map(|record| &record.event);
    let is_healed = |fault: &String| {
        events().any(|event| matches!(event, Event::FaultHealed { step, error: None } if step == fault))
    };
    let is_in_force = |event: &Event| match event {
        Event::FaultBegan { step, name, lasts: true, .. } => !name.contains("move-leader") && !is_healed(step),
        _ => false,
    };
    events().any(|event| matches!(event, Event::StepEnded { error: Some(_), .. })) && events().any(is_in_force)
}

#[cfg(test)]
mod tests {
    use rollproof_core::history::{Outcome, Stage};

    use super::*;
    use crate::invariant::fixture::*;

    #[test]
    fn a_wording_is_the_same_for_other_keys_nodes_and_revisions() {
        let of = |key: &str, node: &str, rest: &str| wording(&format!("the watch of {key} on {node} {rest}"));
        let mark = of("/a/*", "etcd-1", "gave a progress mark of 9 before it had delivered `put a=b @8`");
        assert_eq!(mark, of("/b", "cp-2", "gave a progress mark of 70 before it had delivered `delete c @7`"));
        assert_ne!(mark, of("/a/*", "etcd-1", "left out `delete c @7`, and went on to `put a=b @8`"));
    }

    #[test]
    fn an_outage_is_no_find_if_a_failed_step_left_a_fault_in_force() {
        let seen = |error: Option<&str>| {
            let fault = Event::FaultBegan {
                step: "1.1".into(),
                name: "partition".into(),
                nodes: vec![CP1],
                components: Vec::new(),
                lasts: true,
            };
            let history = History::lasting(60.0).requests(BALANCER, |at, request| {
                request.outcome = Outcome::Status(if at > 5.0 { 500 } else { 200 });
                Some(0.01)
            });
            let history = history
                .with(1.0, Event::StepBegan { step: "1".into(), id: "episode-3".parse().ok(), what: "sequence".into() })
                .with(2.0, fault)
                .with(3.0, Event::StepEnded { step: "1".into(), error: error.map(Into::into) })
                .with(60.5, Event::Stage(Stage::TearingDown))
                .with(61.0, Event::Ended(Ending::Completed));
            Vec::from_iter(
                sightings(&RunRecord::of_test(history)).into_iter().map(|it| (it.symptom.invariant, it.episode)),
            )
        };
        assert_eq!(seen(None), [("api-available".to_owned(), Some(2))]);
        assert_eq!(seen(Some("no leader")), []);
    }
}
