//! How a run came out. Exit codes, tests, hunts, gates and reports all go by this.

use std::fmt;
use std::time::Duration;

use serde::Serialize;

use rollproof_core::history::{Ending, Event, Records, Stage, stage_start};

use super::RunResult;
use super::result::Violation;
use crate::invariant::Verdict;

/// The words of an ending for which the cluster is to blame, and not the engine or the host.
pub const DID_NOT_COME_UP: &str = "the cluster did not come up";

/// An engine that hangs is noticed within this long. Until then it may look like an outage.
const UNNOTICED_FAILURE: Duration = Duration::from_secs(30);

/// A violation that ends this close to the end of the observation was not seen to end.
const LAST_SAMPLE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum RunOutcome {
    Held,
    Violated,
    StepFailed,
    FaultMissed,
    NeverCameUp,
    Inconclusive,
    EnvironmentFailed,
    Interrupted,
}

impl RunOutcome {
    pub(super) fn of(result: &RunResult, records: &Records) -> Self {
        // What fails in the tear-down is no step of the scenario.
        let before_tear_down = || {
            let events = records.events.iter().map(|record| &record.event);
            events.take_while(|event| **event != Event::Stage(Stage::TearingDown))
        };
        let has_lost_node = before_tear_down().any(|event| matches!(event, Event::NodeLost { .. }));
        let has_failed_step = before_tear_down().any(|event| matches!(event, Event::StepEnded { error: Some(_), .. }));
        match (&result.ending, result.verdict) {
            (Some(Ending::Failed(_)), Verdict::Violated) if failure_explains_violations(result, records) => {
                Self::EnvironmentFailed
            }
            (_, Verdict::Violated) => Self::Violated,
            (Some(Ending::Interrupted), _) => Self::Interrupted,
            (Some(Ending::Failed(why)), _) if !result.came_up && !has_lost_node && why.contains(DID_NOT_COME_UP) => {
                Self::NeverCameUp
            }
            (Some(Ending::Failed(_)), _) => Self::EnvironmentFailed,
            (Some(Ending::Paused(_)) | None, _) => Self::Inconclusive,
            _ if has_lost_node => Self::Inconclusive,
            _ if has_failed_step => Self::StepFailed,
            _ if result.faults.iter().any(|fault| !fault.fired) => Self::FaultMissed,
            (Some(Ending::Completed), Verdict::Inconclusive) => Self::Inconclusive,
            (Some(Ending::Completed), Verdict::Held) => Self::Held,
        }
    }

    pub fn is_verdict(self) -> bool {
        matches!(self, Self::Held | Self::Violated)
    }
}

/// Whether the environment failed while the cluster was observed, and every violation could be that failure itself.
fn failure_explains_violations(result: &RunResult, records: &Records) -> bool {
    let failed = stage_start(&records.events, Stage::TearingDown).unwrap_or(records.end);
    let could_be_it = |found: &Violation| failed - found.from <= UNNOTICED_FAILURE && failed - found.to <= LAST_SAMPLE;
    stage_start(&records.events, Stage::Auditing).is_none()
        && result.invariants.iter().flat_map(|invariant| &invariant.violations).all(could_be_it)
}

impl fmt::Display for RunOutcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Held => "held",
            Self::Violated => "violated",
            Self::StepFailed => "a step failed",
            Self::FaultMissed => "a fault missed",
            Self::NeverCameUp => "the cluster never came up",
            Self::Inconclusive => "inconclusive",
            Self::EnvironmentFailed => "the environment failed",
            Self::Interrupted => "interrupted",
        })
    }
}

#[cfg(test)]
mod tests {
    use rollproof_core::history::Outcome;
    use rollproof_scenario::Expectation;

    use super::RunOutcome::*;
    use super::*;
    use crate::invariant::fixture::*;
    use crate::report::{RunRecord, junit, page, render, summary};

    /// Every request fails from `from` to `to`, of 60 s.
    fn outage(from: f64, to: f64) -> History {
        History::lasting(60.0).requests(BALANCER, |at, request| {
            request.outcome = Outcome::Status(if (from..to).contains(&at) { 500 } else { 200 });
            Some(0.01)
        })
    }

    fn ended(history: History, ending: Ending) -> History {
        history.with(60.5, Event::Stage(Stage::TearingDown)).with(61.0, Event::Ended(ending))
    }

    fn cases() -> Vec<(History, RunOutcome)> {
        let (sound, failed) = (|| outage(0.0, 0.0), |why: &str| Ending::Failed(why.into()));
        let step = || Event::StepEnded { step: "1".into(), error: Some("no".into()) };
        let missed = || Event::FaultMissed { step: "2".into(), name: "kill".into(), why: "no".into() };
        let without = |mut history: History, stages: &[Stage]| {
            history.records.retain(|record| !matches!(&record.event, Event::Stage(stage) if stages.contains(stage)));
            history
        };
        let unbooted = || without(History::lasting(60.0), &[Stage::Stepping, Stage::Settling, Stage::Auditing]);
        let cut_off = |history| ended(without(history, &[Stage::Settling, Stage::Auditing]), failed("no engine"));
        vec![
            (ended(sound(), Ending::Completed), Held),
            (ended(outage(5.0, 20.0), Ending::Completed), Violated),
            (ended(outage(45.0, 60.0), failed("cannot remove a container")), Violated),
            (ended(outage(5.0, 20.0), Ending::Interrupted), Violated),
            (cut_off(outage(35.0, 50.0)), Violated),
            (cut_off(outage(5.0, 60.0)), Violated),
            (cut_off(outage(45.0, 60.0)), EnvironmentFailed),
            (ended(sound(), failed("cannot remove a container")), EnvironmentFailed),
            (ended(unbooted(), failed("no engine")), EnvironmentFailed),
            (ended(unbooted(), failed("the cluster did not come up: etcd keeps exiting")), NeverCameUp),
            (ended(sound().with(5.0, step()).with(6.0, missed()), Ending::Completed), StepFailed),
            (ended(sound().with(6.0, missed()), Ending::Completed), FaultMissed),
            (ended(sound(), Ending::Completed).with(60.7, step()), Inconclusive),
            (
                ended(sound().with(5.0, Event::NodeLost { node: CP1 }).with(6.0, step()), Ending::Completed),
                Inconclusive,
            ),
            (sound(), Inconclusive),
            (ended(sound(), Ending::Interrupted), Interrupted),
        ]
    }

    #[test]
    fn each_way_to_end_has_its_outcome() {
        let (histories, outcomes): (Vec<_>, Vec<_>) = cases().into_iter().unzip();
        let found: Vec<_> = histories.into_iter().map(|history| RunRecord::of_test(history).result.outcome).collect();
        assert_eq!(found, outcomes);
    }

    #[test]
    fn every_report_of_a_run_that_did_not_hold_is_red_and_opens_with_the_cause() {
        for (history, outcome) in cases() {
            let mut run_record = RunRecord::of_test(history);
            assert_eq!(run_record.result.cause.is_none(), outcome == Held, "{outcome}");
            assert_eq!(run_record.result.meets(&Expectation::Held) == Some(true), outcome == Held, "{outcome}");
            let Some(cause) = &mut run_record.result.cause else { continue };
            cause.lines = vec!["First this.".into(), "Then that.".into()];
            let result = &run_record.result;
            assert!(render(result, "run".as_ref()).starts_with("First this.\nThen that.\n"), "{outcome}");
            let markdown = summary(&run_record).markdown();
            assert!(markdown.split_once('\n').unwrap().1.starts_with("\nFirst this.\n\nThen that.\n"), "{markdown}");
            assert!(page::of_run(&run_record, |_, _| None).unwrap().contains("</h1><p>First this.</p><p>Then that."));
            let xml = junit::of_run(result).unwrap();
            let mut red = xml.lines().filter(|line| line.contains("<failure") || line.contains("<error")).peekable();
            assert!(red.peek().is_some() && red.all(|line| line.contains("message=\"First this.")), "{xml}");
        }
    }
}
