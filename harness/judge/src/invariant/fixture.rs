//! Builds histories for tests, and judges them.

use rollproof_core::component::Component;
use rollproof_core::history::{
    Connection, Event, HISTORY_FORMAT, Moment, Outcome, Pressure, Record, Request, RunInfo, Span, Stage,
};
use rollproof_core::node::{NodeName, Slot};
use rollproof_scenario::invariant::Invariant;

use super::judge::Judged;
use super::{Finding, Verdict, View};
use crate::snapshot;

pub const BALANCER: NodeName = NodeName::Balancer;
pub const CP1: NodeName = NodeName::ControlPlane(1);
pub const CP2: NodeName = NodeName::ControlPlane(2);

pub fn moment(seconds: f64) -> Moment {
    Moment::from_secs(seconds)
}

pub fn span(from: f64, to: f64) -> Span {
    Span::new(moment(from), moment(to))
}

#[derive(Clone)]
pub struct History {
    pub records: Vec<Record>,
    length: f64,
}

impl History {
    /// Observed from 0 to `length`. The steps end 3 s before that.
    pub fn lasting(length: f64) -> Self {
        Self { records: Vec::new(), length }
            .with(0.0, Event::Stage(Stage::Stepping))
            .with(length - 3.0, Event::Stage(Stage::Settling))
            .with(length, Event::Stage(Stage::Auditing))
    }

    pub fn with(mut self, at: f64, event: Event) -> Self {
        let at = moment(at);
        self.records.insert(self.records.partition_point(|record| record.at <= at), Record { at, event });
        self
    }

    pub fn without(mut self, from: f64, to: f64) -> Self {
        self.records.retain(|record| !span(from, to).contains(record.at));
        self
    }

    fn ticks(&self) -> impl Iterator<Item = f64> + use<> {
        (0..(self.length * 4.0) as u32).map(|tick| f64::from(tick) / 4.0)
    }

    /// A sample four times a second, answered after 10 ms.
    pub fn polls(self, sample: impl Fn(f64, Moment) -> Option<Event>) -> Self {
        self.ticks().fold(self, |history, at| match sample(at, moment(at)) {
            Some(event) => history.with(at + 0.01, event),
            None => history,
        })
    }

    /// The four clients' requests, four times a second. `edit` gives each its latency, or `None` to leave it out.
    pub fn requests(mut self, to: NodeName, edit: impl Fn(f64, &mut Request) -> Option<f64>) -> Self {
        for at in self.ticks() {
            for (writes, connection) in
                [false, true].into_iter().flat_map(|w| [(w, Connection::New), (w, Connection::Kept)])
            {
                let mut request = Request {
                    sent: moment(at),
                    to,
                    connection,
                    write: writes.then_some(self.records.len() as u64),
                    served_by: Some(if to == BALANCER { CP1 } else { to }),
                    resent: None,
                    load: false,
                    outcome: Outcome::Status(200),
                };
                if let Some(latency) = edit(at, &mut request) {
                    self = self.with(at + latency, Event::Request(request));
                }
            }
        }
        self
    }

    /// Each second from `from` to `to`, the cluster `waited` for processors that other programs had.
    pub fn contended(self, from: u32, to: u32, waited: f64) -> Self {
        (from..to).map(f64::from).fold(self, |history, at| {
            let pressure = Pressure { since: moment(at), waited, used_by_run: 0.1, others: 0.9, ..Pressure::default() };
            history.with(at + 1.0, Event::Pressure(pressure))
        })
    }

    /// Makes it a history of today's format, from a run that had `invariant`. Otherwise it is one of format 1.
    pub fn observed_for(mut self, invariant: &str) -> Self {
        let (invariant, none) = (decoded(invariant), String::new);
        let run = RunInfo {
            format: HISTORY_FORMAT,
            id: none(),
            scenario: "test".parse().unwrap(),
            variant: None,
            seed: 0,
            settings: Default::default(),
            rollproof: none(),
            started: none(),
        };
        let observing = |settings| Event::Observing { invariant: invariant.name().to_owned(), settings };
        let events = [Event::Run(Box::new(run))].into_iter().chain(invariant.observed_settings().map(observing));
        self.records.splice(..0, events.map(|event| Record { at: moment(0.0), event }));
        self
    }

    /// The process starts at `at`.
    pub fn started(self, at: f64, slot: Slot) -> Self {
        self.with(at, Event::ProcessStarted { slot, pid: 1, unelected: false })
    }

    /// A fault on `node`, or on its `components`, from one time until it is `healed`.
    pub fn fault(self, name: &str, node: NodeName, components: &[Component], from: f64, healed: Option<f64>) -> Self {
        let (step, nodes, components) = (format!("{name}-{from}"), vec![node], components.to_vec());
        let began = self
            .with(from, Event::FaultBegan { step: step.clone(), name: name.into(), nodes, components, lasts: true });
        healed
            .into_iter()
            .fold(began, |history, at| history.with(at, Event::FaultHealed { step: step.clone(), error: None }))
    }

    pub fn judged(&self, invariant: &str) -> Judged {
        super::judge(&decoded(invariant), &View::of_run(&self.records.iter().cloned().collect()).unwrap())
    }

    /// Judges by `invariant`, written as in a scenario. Asserts the verdict, and pins its wording in the test's snapshot.
    #[track_caller]
    pub fn judge(&self, invariant: &str, expected: Verdict) -> Judged {
        let judged = self.judged(invariant);
        assert_eq!(judged.verdict(), expected, "{judged:#?}");
        snapshot::pin(&wording(invariant, &judged));
        judged
    }
}

fn decoded(invariant: &str) -> Invariant {
    let mut problems = Vec::new();
    let tree = rollproof_core::yaml::parse(invariant, &mut problems).unwrap();
    let decoded = rollproof_core::yaml::decode(&tree, "".as_ref(), &mut problems);
    assert_eq!(problems, []);
    decoded.unwrap()
}

fn wording(invariant: &str, judged: &Judged) -> String {
    const VIOLATIONS_PINNED: usize = 4;
    let mut lines = vec![invariant.to_owned(), format!("  {}: {}", judged.verdict(), judged.summary)];
    for Finding { span, what, culprit } in judged.violations.iter().take(VIOLATIONS_PINNED) {
        let log = culprit.map(|slot| format!(" [{}]", slot.log_path())).unwrap_or_default();
        lines.push(format!("  violation {span}: {what}{log}"));
    }
    if let Some(more @ 1..) = judged.violations.len().checked_sub(VIOLATIONS_PINNED) {
        lines.push(format!("  and {more} more"));
    }
    lines.extend(judged.inconclusive.iter().map(|reason| format!("  reason: {}", reason.why)));
    lines.extend(judged.pending.iter().map(|reason| format!("  pending: {}", reason.why)));
    lines.join("\n")
}
