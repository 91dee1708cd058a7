//! The bars of the timeline: a lane for the steps, one for the invariants, and one for each node.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use serde::Serialize;

use rollproof_core::component::Component;
use rollproof_core::history::{Event, MemberRole, Moment, Outcome, Record, Span};
use rollproof_core::node::{NodeName, Slot};
use rollproof_core::text::{brief, printable, seconds};

use crate::invariant::{HostContention, View};
use crate::report::result::Violation;
use crate::report::{InvariantResult, RunResult};

/// Samples that say the same, and are no further apart than this, make one bar.
const JOIN: Duration = Duration::from_millis(1500);

/// However long the run, a row has about this many bars of a kind at most.
const MOST_BARS: u32 = 500;

/// No more controllers than this have a lane of their own. The rest share one.
const MOST_CONTROLLERS: usize = 3;

#[derive(Serialize)]
pub struct Lane {
    name: String,
    rows: Vec<Row>,
}

#[derive(Serialize)]
struct Row {
    name: String,
    bars: Vec<Bar>,
}

#[derive(Serialize)]
struct Bar {
    kind: Kind,
    from: Moment,
    to: Moment,
    label: String,
    /// The number of the violation that it opens.
    opens: Option<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Kind {
    Step,
    Phase,
    Fault,
    Leader,
    Down,
    Outage,
    Violation,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Owner {
    Scenario,
    Invariants,
    Host,
    Node(NodeName),
    /// This many, in one lane.
    Controllers(usize),
}

/// The rows of a lane, in the order in which they are drawn.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Topic {
    Steps,
    Rollout,
    Faults,
    Machine,
    Pressure,
    Component(Component),
    Lease(String),
    Requests,
    Invariant(String),
}

#[derive(Default)]
struct LaneBuilder(BTreeMap<Owner, BTreeMap<Topic, Vec<Bar>>>);

pub fn lanes(view: &View, result: &RunResult, violations: &[(&InvariantResult, &Violation)]) -> Vec<Lane> {
    let mut builder = LaneBuilder::default();
    builder.steps_and_phases(view);
    builder.leaders(view);
    builder.downtime(view);
    builder.failed_requests(view);
    builder.pressure(view);
    builder.faults(view, result);
    builder.findings(result, violations);
    let of_cause: Vec<_> =
        result.cause.iter().flat_map(|cause| &cause.slots).map(|slot| Owner::Node(slot.node)).collect();
    let rank = |owner: &Owner| of_cause.iter().position(|named| named == owner).unwrap_or(usize::MAX);
    builder.fold_controllers(rank);
    let mut owners = Vec::from_iter(builder.0);
    owners.sort_by_key(|(owner, _)| rank(owner));
    let lane = |(owner, topics): (Owner, BTreeMap<Topic, Vec<Bar>>)| {
        let name = match owner {
            Owner::Scenario => "scenario".to_owned(),
            Owner::Invariants => "invariants".to_owned(),
            Owner::Host => "host".to_owned(),
            Owner::Node(node) => node.to_string(),
            Owner::Controllers(number) => format!("{number} controllers"),
        };
        let rows = topics.into_iter().flat_map(|(topic, bars)| topic.rows(thinned(bars, view.window)));
        Lane { name, rows: rows.collect() }
    };
    owners.into_iter().map(lane).collect()
}

/// Joins near neighbours, if there are too many bars to draw. A violation stays as it is.
fn thinned(mut bars: Vec<Bar>, window: Span) -> Vec<Bar> {
    if bars.len() > MOST_BARS as usize {
        bars.sort_by_key(|bar| (bar.kind, bar.from));
        bars.dedup_by(|next, joined| {
            let is_near = next.from - joined.to <= window.length() / MOST_BARS;
            let joins = is_near && next.kind == joined.kind && next.kind != Kind::Violation;
            if joins {
                (joined.to, joined.label) = (joined.to.max(next.to), format!("many, the last being: {}", next.label));
            }
            joins
        });
    }
    bars
}

impl Bar {
    fn must_be_seen(&self) -> bool {
        matches!(self.kind, Kind::Fault | Kind::Violation)
    }

    fn would_hide(&self, other: &Self) -> bool {
        other.must_be_seen() && self.from < other.to && other.from < self.to
    }
}

impl Topic {
    fn rows(self, bars: Vec<Bar>) -> Vec<Row> {
        let name = match &self {
            Self::Steps => "steps",
            Self::Rollout => "rollout",
            Self::Faults => "faults",
            Self::Machine => "machine",
            Self::Pressure => "pressure",
            Self::Requests => "failed requests",
            Self::Component(component) => component.name().trim_start_matches("kube-"),
            Self::Lease(name) | Self::Invariant(name) => name,
        };
        let mut rows: Vec<Row> = Vec::new();
        for bar in bars {
            let has_room = |row: &&mut Row| !bar.must_be_seen() || !row.bars.iter().any(|other| bar.would_hide(other));
            match rows.iter_mut().find(has_room) {
                Some(row) => row.bars.push(bar),
                None => rows.push(Row { name: printable(name), bars: vec![bar] }),
            }
        }
        rows
    }
}

impl LaneBuilder {
    fn row(&mut self, owner: Owner, topic: Topic) -> &mut Vec<Bar> {
        self.0.entry(owner).or_default().entry(topic).or_default()
    }

    fn add(&mut self, owner: Owner, topic: Topic, kind: Kind, span: Span, label: &str) -> &mut Bar {
        let label = printable(&brief(label, 200));
        self.row(owner, topic).push_mut(Bar { kind, from: span.from, to: span.to, label, opens: None })
    }

    /// Lengthens the row's last bar, if it says the same and ended no more than `gap` before.
    fn extend(&mut self, node: NodeName, topic: Topic, kind: Kind, span: Span, label: &str, gap: Duration) {
        let last = self.row(Owner::Node(node), topic.clone()).last_mut();
        match last.filter(|last| last.kind == kind && span.from - last.to <= gap) {
            Some(last) => {
                last.to = last.to.max(span.to);
                if !last.label.split(", ").any(|part| part == label) {
                    last.label += &format!(", {label}");
                }
            }
            None => {
                self.add(Owner::Node(node), topic, kind, span, label);
            }
        }
    }

    /// Of many controllers, only the first that the cause names keep their lanes.
    fn fold_controllers(&mut self, rank: impl Fn(&Owner) -> usize) {
        let is_controller = |owner: &Owner| matches!(owner, Owner::Node(NodeName::Controller(_)));
        let mut controllers: Vec<_> = self.0.keys().copied().filter(is_controller).collect();
        if controllers.len() <= MOST_CONTROLLERS + 1 {
            return;
        }
        controllers.sort_by_key(&rank);
        let named = controllers.iter().take(MOST_CONTROLLERS).filter(|owner| rank(owner) < usize::MAX).count();
        let (folded, mut rows) = (controllers.split_off(named), BTreeMap::<_, Vec<Bar>>::new());
        for (topic, bars) in folded.iter().filter_map(|owner| self.0.remove(owner)).flatten() {
            let topic = if matches!(topic, Topic::Lease(_)) { Topic::Lease("leases".into()) } else { topic };
            rows.entry(topic).or_default().extend(bars);
        }
        for bars in rows.values_mut() {
            bars.sort_by_key(|bar| (bar.kind, bar.from));
            bars.dedup_by(|next, joined| {
                let joins = next.kind == joined.kind && next.from <= joined.to;
                if joins {
                    (joined.to, joined.label) = (joined.to.max(next.to), format!("several, such as: {}", next.label));
                }
                joins
            });
        }
        self.0.insert(Owner::Controllers(folded.len()), rows);
    }

    /// A phase is drawn as the time that it took to reach.
    fn steps_and_phases(&mut self, view: &View) {
        let (mut since, mut steps) = (view.window.from, BTreeMap::new());
        for Record { at, event } in view.records {
            match event {
                Event::NodeAdded { node, .. } => {
                    self.0.entry(Owner::Node(*node)).or_default();
                }
                Event::StepBegan { step, what, .. } if !step.contains('.') => {
                    steps.insert(step, (Span::new(*at, view.window.to), what));
                }
                Event::StepEnded { step, .. } => steps.get_mut(step).into_iter().for_each(|(span, _)| span.to = *at),
                Event::RolloutBegan { .. } => since = *at,
                Event::Phase { node, phase } => {
                    let span = Span::new(std::mem::replace(&mut since, *at), *at);
                    self.add(Owner::Node(*node), Topic::Rollout, Kind::Phase, span, &format!("→ {phase}"));
                }
                _ => {}
            }
        }
        for (span, what) in steps.into_values() {
            self.add(Owner::Scenario, Topic::Steps, Kind::Step, span, what);
        }
    }

    /// A holder leads for as long as it is seen to renew its lease.
    fn leaders(&mut self, view: &View) {
        let mut renewals = HashMap::new();
        for (at, event) in view.events() {
            match event {
                Event::EtcdStatus(status)
                    if status.answer.ok().is_some_and(|member| member.role == MemberRole::Leader) =>
                {
                    self.extend(
                        status.node,
                        Topic::Component(Component::Etcd),
                        Kind::Leader,
                        Span::instant(at),
                        "leads",
                        JOIN,
                    );
                }
                Event::Leases(leases) => {
                    for lease in leases.answer.ok().into_iter().flatten() {
                        let is_renewed = renewals.insert(&lease.name, lease.renewed) != Some(lease.renewed);
                        let holder =
                            lease.holder.and_then(|holder| NodeName::of_holder(&holder)).filter(|_| is_renewed);
                        let known = Component::ELECTING.into_iter().find(|component| lease.name == component.name());
                        let topic = known.map_or(Topic::Lease(lease.name.to_string()), Topic::Component);
                        if let Some(node) = holder {
                            let term = Duration::from_secs(lease.seconds.into());
                            self.extend(node, topic, Kind::Leader, Span::instant(at), "leads", term * 2 / 3);
                        }
                    }
                }
                _ => {}
            }
        }
    }

    fn downtime(&mut self, view: &View) {
        let mut open = BTreeMap::<(NodeName, Topic), (Moment, String)>::new();
        let of_slot = |slot: &Slot| (slot.node, Topic::Component(slot.component));
        let mut intervals = Vec::new();
        for (at, event) in view.events() {
            let mut end = |key| intervals.extend(open.remove_entry(&key).map(|interval| (interval, at)));
            match event {
                Event::ProcessStarted { slot, .. } => end(of_slot(slot)),
                Event::NodeUp { node } | Event::NodeAdded { node, .. } => end((*node, Topic::Machine)),
                Event::ProcessExited { slot, exit, asked } => {
                    let label = if *asked { "down".to_owned() } else { format!("exited unasked with {exit}") };
                    open.entry(of_slot(slot)).or_insert((at, label));
                }
                Event::NodeDown { node } => drop(open.insert((*node, Topic::Machine), (at, "down".into()))),
                Event::NodeLost { node } => drop(open.insert((*node, Topic::Machine), (at, "lost".into()))),
                Event::NodeRemoved { node } => {
                    intervals.extend(
                        open.extract_if(.., |(key_node, _), _| key_node == node).map(|interval| (interval, at)),
                    );
                    open.insert((*node, Topic::Machine), (at, "removed".into()));
                }
                _ => {}
            }
        }
        intervals.extend(open.into_iter().map(|interval| (interval, view.window.to)));
        for (((node, topic), (from, label)), to) in intervals {
            self.add(Owner::Node(node), topic, Kind::Down, Span::new(from, to), &label);
        }
    }

    fn failed_requests(&mut self, view: &View) {
        for (span, request) in view.request_samples(|request| (!request.outcome.is_success()).then_some(request)) {
            let label = match request.outcome {
                // The load's controllers meet these in their ordinary work.
                Outcome::Status(404 | 409) if request.load => continue,
                Outcome::Status(status) => status.to_string(),
                // That an apiserver is down has a bar already.
                Outcome::Unsent(_) if request.to != NodeName::Balancer => continue,
                Outcome::Unsent(_) => "no connection".to_owned(),
                Outcome::Unknown(_) => "no answer".to_owned(),
            };
            let through = (!request.load || request.served_by.is_none()).then_some(request.to);
            for node in request.served_by.into_iter().chain(through) {
                self.extend(node, Topic::Requests, Kind::Outage, span, &label, JOIN);
            }
        }
    }

    fn pressure(&mut self, view: &View) {
        let contention = HostContention::of(view);
        for span in contention.spans() {
            let label = format!("the host withheld {}", seconds(contention.withheld(span)));
            self.add(Owner::Host, Topic::Pressure, Kind::Down, span, &label);
        }
    }

    fn faults(&mut self, view: &View, result: &RunResult) {
        let lasting = view.records.iter().filter_map(|record| match &record.event {
            Event::FaultBegan { step, lasts: true, .. } => Some(step),
            _ => None,
        });
        let lasting: HashSet<_> = lasting.collect();
        for fault in &result.faults {
            let Some(from) = fault.from else { continue };
            let to = fault.to.unwrap_or(if lasting.contains(&fault.step) { view.window.to } else { from });
            let label = format!("{}{}", fault.name, if fault.fired { "" } else { " (missed)" });
            let nodes = fault.nodes.iter().copied().map(Owner::Node);
            for owner in nodes.chain(fault.nodes.is_empty().then_some(Owner::Scenario)) {
                self.add(owner, Topic::Faults, Kind::Fault, Span::new(from, to), &label);
            }
        }
    }

    fn findings(&mut self, result: &RunResult, violations: &[(&InvariantResult, &Violation)]) {
        for invariant in &result.invariants {
            // Much takes a moment, such as each CSR.
            for interval in
                invariant.intervals.iter().filter(|interval| interval.span.length() >= Duration::from_secs(1))
            {
                self.add(
                    Owner::Invariants,
                    Topic::Invariant(invariant.name.clone()),
                    Kind::Outage,
                    interval.span,
                    &interval.what,
                );
            }
        }
        for (number, (invariant, violation)) in violations.iter().enumerate() {
            let (span, label) = (Span::new(violation.from, violation.to), format!("✗ {}", violation.what));
            for owner in [Owner::Invariants].into_iter().chain(violation.node.map(Owner::Node)) {
                let topic = Topic::Invariant(invariant.name.clone());
                self.add(owner, topic, Kind::Violation, span, &label).opens = Some(number);
            }
        }
    }
}
