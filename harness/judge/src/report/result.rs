//! The result of one run, as `result.json` has it.

use std::collections::BTreeSet;
use std::path::PathBuf;

use indexmap::IndexMap;
use serde::Serialize;

use rollproof_core::history::{self, Ending, Event, Moment, Record, Records, RunInfo, Stage};
use rollproof_core::node::{NodeName, Slot};
use rollproof_core::text::{brief, list};
use rollproof_core::value::Name;
use rollproof_scenario::invariant::{Invariant, Need};
use rollproof_scenario::{Expectation, Scenario};

use super::faults::{FaultResult, faults};
use super::findings::UpgradeFinding;
use super::sharing::Sharing;
use super::versions::Versions;
use super::{Cause, Coverage, Revision, RunOutcome};
use crate::invariant::{Finding, Verdict, View, judge};
use crate::rehearsal::{CopyHistory, Rehearsal};

const NODES_NAMED: usize = 3;

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RunResult {
    format: u32,
    pub scenario: Name,
    pub variant: Option<Name>,
    pub seed: u64,
    pub settings: IndexMap<String, String>,
    pub verdict: Verdict,
    pub outcome: RunOutcome,
    /// Of every run that did not hold.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<Cause>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<Revision>,
    pub invariants: Vec<InvariantResult>,
    pub faults: Vec<FaultResult>,
    /// What the seed made of each range and choice, by its place in the scenario.
    pub draws: IndexMap<String, String>,
    /// What keeps the run as a whole from holding.
    #[serde(rename = "doubts")]
    pub deviations: Vec<String>,
    /// Where the cluster was not as the user's files have it.
    pub notices: Vec<String>,
    /// What will break later.
    pub findings: Vec<UpgradeFinding>,
    /// Of a cluster that is a copy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rehearsal: Option<Rehearsal>,
    /// `None` if the harness was killed.
    pub ending: Option<Ending>,
    #[serde(skip)]
    pub came_up: bool,
    #[serde(skip)]
    pub(super) sharing: Sharing,
    pub versions: Versions,
    pub sources: BTreeSet<String>,
    pub seconds: Seconds,
}

#[derive(Clone, Debug, Serialize)]
pub struct InvariantResult {
    pub name: String,
    pub verdict: Verdict,
    /// If not, the verdict is inconclusive, and the summary says why.
    pub observable: bool,
    /// It is optional and not observable, so the run's verdict does without it.
    #[serde(skip)]
    pub is_excused: bool,
    #[serde(skip)]
    spans_rollout: bool,
    pub summary: String,
    /// In seconds, if what it measures is a time.
    pub measured: Option<f64>,
    #[serde(skip)]
    pub intervals: Vec<Finding>,
    pub violations: Vec<Violation>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Violation {
    pub what: String,
    pub from: Moment,
    pub to: Moment,
    pub node: Option<NodeName>,
    /// Relative to the run's folder.
    pub log: Option<String>,
    #[serde(skip)]
    pub culprit: Option<Slot>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Seconds {
    pub prepare: f64,
    pub up: f64,
    /// With the wait, after them, for whatever was still undecided.
    pub steps: f64,
    pub down: f64,
    pub total: f64,
    /// Of `steps` and `total`, what passed on the cluster's clock alone.
    pub skipped: f64,
}

impl RunResult {
    pub fn new(scenario: &Scenario, run: &RunInfo, all: &Records) -> Self {
        let records = &all.events;
        let ending = records.iter().rev().find_map(|record| match &record.event {
            Event::Ended(ending) => Some(ending.clone()),
            _ => None,
        });
        let faults = faults(records);
        let mut deviations = deviations(records, &faults, ending.as_ref());
        deviations.extend(scenario.has_no_step().then(|| "the scenario has no step to perform".to_owned()));
        let (view, sharing) = (View::of_run(all), Sharing::of(records));
        let invariants: Vec<_> = scenario
            .invariants
            .iter()
            .map(|invariant| {
                let doubt = deviations.first().cloned().or_else(|| scenario.why_vacuous(invariant));
                InvariantResult::new(
                    invariant,
                    view.as_ref(),
                    doubt.or_else(|| sharing.doubt_about(invariant.name())).as_ref(),
                )
            })
            .collect();
        let verdict =
            invariants.iter().filter(|invariant| !invariant.is_excused).map(|invariant| invariant.verdict).max();
        let sources = records.iter().filter_map(|record| match &record.event {
            Event::Sourced { origin, .. } => Some(origin.clone()),
            _ => None,
        });
        let draws = records.iter().filter_map(|record| match &record.event {
            Event::Drawn(drawn) => Some((drawn.place.clone(), drawn.value.clone())),
            _ => None,
        });
        let notices = records.iter().filter_map(|record| match &record.event {
            Event::Notice(notice) => Some(notice.clone()),
            _ => None,
        });
        let seconds = Seconds::new(all);
        let result = Self {
            format: history::FORMAT,
            outcome: RunOutcome::Inconclusive,
            cause: None,
            revision: None,
            scenario: run.scenario.clone(),
            variant: run.variant.clone(),
            seed: run.seed,
            settings: run.settings.clone(),
            verdict: verdict.unwrap_or(Verdict::Inconclusive),
            invariants,
            faults,
            draws: draws.collect(),
            deviations,
            notices: notices.chain(sharing.notice()).chain(seconds.speed_notice(scenario)).collect(),
            findings: UpgradeFinding::all(records),
            rehearsal: CopyHistory::of(records).filter(|_| view.is_some()).map(|history| history.rehearsal()),
            ending,
            sharing,
            came_up: view.is_some(),
            versions: Versions::of(records),
            sources: sources.collect(),
            seconds,
        };
        let result = Self { outcome: RunOutcome::of(&result, all), ..result };
        Self { cause: Cause::of(&result, all), ..result }
    }

    /// What the verdict covers: its versions, and its invariants.
    pub(super) fn scope(&self) -> Vec<String> {
        let versions = Some(&self.versions).filter(|versions| !versions.is_empty()).map(Versions::to_string);
        versions.into_iter().chain([self.coverage().to_string()]).collect()
    }

    /// `scenario`, or `scenario/variant`.
    pub fn title(&self) -> String {
        self.variant.as_ref().map_or(self.scenario.to_string(), |variant| format!("{}/{variant}", self.scenario))
    }

    /// It ran to its end, and held or was violated.
    pub fn is_decided(&self) -> bool {
        self.ending == Some(Ending::Completed) && self.outcome.is_verdict()
    }

    pub fn coverage(&self) -> Coverage {
        Coverage::of([self])
    }

    /// What must be read with the verdict, such as ` on only 3 of 9 invariants` or ` (a step failed)`.
    pub fn qualifier(&self) -> String {
        let coverage = self.coverage();
        let of_outcome = match self.outcome {
            RunOutcome::Held if !coverage.is_whole() => format!(" on only {}", coverage.share()),
            RunOutcome::Held | RunOutcome::Violated | RunOutcome::Inconclusive => String::new(),
            outcome => format!(" ({outcome})"),
        };
        let unread = self.rehearsal.as_ref().and_then(Rehearsal::qualifier).unwrap_or_default();
        self.revision.iter().fold(of_outcome + &unread, |text, revision| format!("{text} ({revision})"))
    }

    /// Empty if the run held.
    pub fn cause_lines(&self) -> &[String] {
        self.cause.as_ref().map_or(&[], |cause| &cause.lines)
    }

    /// Whether it did what its scenario expects. `None` if it says nothing either way.
    pub fn meets(&self, expected: &Expectation) -> Option<bool> {
        if self.unmet_expectation(expected).is_none() {
            return Some(true);
        }
        let is_unforeseen = |name: &&str| *expected != Expectation::Any && !expected.expects_violation_of(name);
        let has_surprise = self.outcome == RunOutcome::Violated && self.violated().iter().any(is_unforeseen);
        (self.is_decided() || has_surprise).then_some(false)
    }

    pub fn violated(&self) -> BTreeSet<&str> {
        let violated = self.invariants.iter().filter(|invariant| invariant.verdict == Verdict::Violated);
        violated.map(|invariant| invariant.name.as_str()).collect()
    }

    /// The violation that began first. One that spans a whole rollout counts from its end.
    pub fn first_violation(&self) -> Option<(&str, &Violation)> {
        let firsts = self.invariants.iter().filter_map(|invariant| Some((invariant, invariant.violations.first()?)));
        let first = firsts.min_by_key(|(invariant, first)| if invariant.spans_rollout { first.to } else { first.from });
        first.map(|(invariant, violation)| (invariant.name.as_str(), violation))
    }

    /// The first thing that went wrong, in one line.
    pub fn first_problem(&self) -> Option<String> {
        let of_violation = self.first_violation().map(|(name, violation)| format!("{name}: {}", violation.what));
        let of_environment = match &self.ending {
            Some(Ending::Failed(cause)) => Some(format!("the environment failed: {}", brief(cause, 400))),
            _ => None,
        };
        let unsettled = self
            .invariants
            .iter()
            .find(|invariant| invariant.verdict == Verdict::Inconclusive && !invariant.is_excused);
        let of_invariant = unsettled.map(|invariant| format!("{}: {}", invariant.name, invariant.summary));
        let of_nothing = self.coverage().judged.is_empty().then(|| "no invariant could be observed".to_owned());
        of_violation.or(of_environment).or(self.deviations.first().cloned()).or(of_invariant).or(of_nothing)
    }

    /// How the run differs from what its scenario expects, if it does.
    pub fn unmet_expectation(&self, expected: &Expectation) -> Option<String> {
        let violated = self.violated();
        let (as_expected, wanted) = match expected {
            Expectation::Held => (self.outcome == RunOutcome::Held, "it to hold".to_owned()),
            Expectation::Inconclusive => (self.verdict == Verdict::Inconclusive, "it to be inconclusive".to_owned()),
            Expectation::Any => (self.outcome.is_verdict() && self.deviations.is_empty(), "a verdict".to_owned()),
            Expectation::Violated(names) => {
                let names: BTreeSet<_> = names.iter().map(|name| name.as_str()).collect();
                let is_settled = self
                    .invariants
                    .iter()
                    .all(|invariant| invariant.verdict != Verdict::Inconclusive || invariant.is_excused);
                (
                    names == violated && self.deviations.is_empty() && is_settled,
                    format!("it to violate exactly {} and hold the rest", list(&names)),
                )
            }
        };
        let got = match (self.verdict, self.deviations.first()) {
            (Verdict::Held, _) => "held".to_owned(),
            (Verdict::Inconclusive, _) => format!("was inconclusive{}", self.qualifier()),
            (Verdict::Violated, None) => format!("violated {}", list(&violated)),
            (Verdict::Violated, Some(reason)) => format!("violated {}, and {reason}", list(&violated)),
        };
        let completed = self.ending == Some(Ending::Completed);
        (!as_expected || !completed)
            .then(|| format!("expected {wanted}, but it {}", if completed { &got } else { "did not finish" }))
    }
}

/// Signs that the scenario was not carried out as written.
fn deviations(records: &[Record], faults: &[FaultResult], ending: Option<&Ending>) -> Vec<String> {
    let of_ending = match ending {
        Some(Ending::Completed) => None,
        Some(Ending::Interrupted) => Some("the run was interrupted".to_owned()),
        Some(Ending::Paused(point)) => Some(format!("the run was paused at {point}")),
        Some(Ending::Failed(_)) => Some("the environment failed".to_owned()),
        None => Some("the history is cut short".to_owned()),
    };
    let mut have_failed_parts = BTreeSet::new();
    let of_events = records.iter().filter_map(|record| match &record.event {
        Event::NodeLost { node } => Some(format!("the supervisor of {node} was lost at {}", record.at)),
        // A step fails with the one inside it, which has said why.
        Event::StepEnded { step, error: Some(error) } if !have_failed_parts.contains(step.as_str()) => {
            have_failed_parts.extend(step.match_indices('.').map(|(dot, _)| &step[..dot]));
            Some(format!("step {step} failed: {error}"))
        }
        _ => None,
    });
    let of_faults = faults
        .iter()
        .filter(|fault| !fault.fired)
        .map(|fault| format!("the fault {} missed: {}", fault.name, fault.evidence));
    of_ending.into_iter().chain(of_events).chain(of_faults).collect()
}

impl InvariantResult {
    pub fn verdict_text(&self) -> String {
        if self.observable { self.verdict.to_string() } else { "not observable".into() }
    }

    /// Its violations as people read them: those that overlap are one, told by the first.
    pub fn folded_violations(&self) -> Vec<Violation> {
        let mut violations: Vec<_> = self.violations.iter().collect();
        violations.sort_by_key(|violation| violation.from);
        let mut groups: Vec<(Violation, Vec<&Violation>)> = Vec::new();
        for next in violations {
            match groups.last_mut().filter(|(first, _)| next.from <= first.to) {
                Some((first, others)) => {
                    first.to = first.to.max(next.to);
                    others.push(next);
                }
                None => groups.push((next.clone(), Vec::new())),
            }
        }
        let tell = |(mut first, others): (Violation, Vec<&Violation>)| {
            let nodes = others.iter().filter_map(|other| other.node).filter(|node| Some(*node) != first.node);
            let places = match BTreeSet::from_iter(nodes) {
                nodes if nodes.is_empty() => String::new(),
                nodes if nodes.len() > NODES_NAMED => format!(", on {} other nodes", nodes.len()),
                nodes => format!(", also on {}", list(nodes)),
            };
            if !others.is_empty() {
                first.what += &format!(" (and {} more at the same time{places})", others.len());
            }
            first
        };
        groups.into_iter().map(tell).collect()
    }

    /// With a `doubt` it cannot hold.
    fn new(invariant: &Invariant, view: Option<&View>, doubt: Option<&String>) -> Self {
        let (name, spans_rollout) = (invariant.name().to_owned(), invariant.check.settings().needs() == Need::Upgrade);
        let unjudged = |observable: bool, summary| Self {
            name: name.clone(),
            verdict: Verdict::Inconclusive,
            observable,
            is_excused: invariant.optional && !observable,
            spans_rollout,
            summary,
            measured: None,
            intervals: Vec::new(),
            violations: Vec::new(),
        };
        let Some(view) = view else { return unjudged(true, "the cluster never came up".into()) };
        if let Some(why) = view.why_unobservable(&name) {
            return unjudged(false, why.to_owned());
        }
        let mut judged = judge(invariant, view);
        // It has no nodes or logs of ours to point at.
        if view.is_external() {
            judged.violations.iter_mut().for_each(|violation| violation.culprit = None);
        }
        let reason = doubt.or(judged.inconclusive.as_ref().map(|reason| &reason.why));
        let has_run_out = || view.events().any(|(_, event)| *event == Event::CredentialsRanOut {});
        let gap =
            if reason.is_some() && view.is_external() && has_run_out() { "the credentials ran out, and " } else { "" };
        let (verdict, summary) = match (judged.verdict(), reason) {
            (verdict @ Verdict::Violated, _) | (verdict, None) => (verdict, judged.summary),
            (_, Some(reason)) => (Verdict::Inconclusive, format!("{gap}{} ({})", brief(reason, 160), judged.summary)),
        };
        Self {
            name,
            verdict,
            observable: true,
            is_excused: false,
            spans_rollout,
            summary,
            measured: judged.measured.map(|time| time.as_secs_f64()),
            intervals: judged.intervals,
            violations: judged.violations.into_iter().map(Violation::from).collect(),
        }
    }
}

impl From<Finding> for Violation {
    fn from(Finding { span, what, culprit }: Finding) -> Self {
        Self {
            what,
            from: span.from,
            to: span.to,
            node: culprit.map(|slot| slot.node),
            log: culprit.map(|slot| slot.log_path()),
            culprit,
        }
    }
}

impl Seconds {
    fn speed_notice(&self, scenario: &Scenario) -> Option<String> {
        let (speed, Self { total, skipped, .. }) = (*scenario.cluster.speed, self);
        (*skipped > 0.0).then(|| {
            format!(
                "Time was sped up to as much as {speed} times: these {total:.0}s on the cluster's clock took {:.0}s. \
                 `replay --real-speed` repeats the run without that.",
                total - skipped
            )
        })
    }

    fn new(records: &Records) -> Self {
        let (end, start) = (records.end, |stage| history::stage_start(&records.events, stage));
        let down = start(Stage::TearingDown).unwrap_or(end);
        let steps = start(Stage::Stepping).unwrap_or(down);
        let up = start(Stage::Booting).unwrap_or(steps);
        let skipped = records.events.iter().rev().find_map(|record| match record.event {
            Event::SpedUp { skipped } => Some(skipped),
            _ => None,
        });
        let between = |from: Moment, to: Moment| ((to - from).as_secs_f64() * 10.0).round() / 10.0;
        Self {
            prepare: between(Moment::default(), up),
            up: between(up, steps),
            steps: between(steps, down),
            down: between(down, end),
            total: between(Moment::default(), end),
            skipped: between(Moment::default(), Moment::from_secs(skipped.unwrap_or_default())),
        }
    }
}

/// A run that has ended.
pub struct Finished {
    pub result: RunResult,
    pub folder: PathBuf,
    /// How to use a cluster that was kept.
    pub kept: Option<String>,
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::invariant::fixture::*;
    use crate::report::RunRecord;

    fn result(history: History) -> RunResult {
        RunRecord::of_test(history).result
    }

    fn answering(status: u16) -> History {
        History::lasting(20.0).requests(BALANCER, |_, request| {
            request.outcome = history::Outcome::Status(status);
            Some(0.01)
        })
    }

    #[test]
    fn only_a_run_that_was_carried_out_whole_can_hold() {
        let completed = |history: History| history.with(21.0, Event::Ended(Ending::Completed));
        assert_eq!(result(completed(answering(200))).verdict, Verdict::Held);
        let step = || "1".to_owned();
        let began = || {
            answering(200).with(
                5.0,
                Event::FaultBegan { step: step(), name: step(), nodes: vec![], components: vec![], lasts: true },
            )
        };
        assert_eq!(
            result(completed(began().with(6.0, Event::FaultProved { step: step(), proof: step() }))).verdict,
            Verdict::Held
        );
        let failed_step = Event::StepEnded { step: "1".into(), error: Some("no".into()) };
        for history in [
            answering(200),
            answering(200).with(21.0, Event::Ended(Ending::Interrupted)),
            completed(answering(200).with(5.0, Event::NodeLost { node: CP1 })),
            completed(answering(200).with(5.0, failed_step)),
            completed(began()),
            completed(answering(200).with(5.0, Event::FaultMissed { step: step(), name: step(), why: step() })),
        ] {
            assert_eq!(result(history).verdict, Verdict::Inconclusive);
        }
    }

    #[test]
    fn a_violation_stands_in_a_cut_history_but_passes_no_test() {
        let cut = result(answering(500));
        assert_eq!(cut.verdict, Verdict::Violated);
        let expected = Expectation::Violated(vec!["api-available".parse::<Name>().unwrap().into()].into());
        assert!(cut.unmet_expectation(&expected).is_some());
        let whole = result(answering(500).with(21.0, Event::Ended(Ending::Completed)));
        assert_eq!(whole.unmet_expectation(&expected), None);
        assert_eq!(
            whole.unmet_expectation(&Expectation::Held).unwrap(),
            "expected it to hold, but it violated api-available"
        );
    }
}
