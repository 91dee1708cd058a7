//! When each node and process was there to be observed, and what the scenario did to it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use rollproof_core::component::Component;
use rollproof_core::history::{Event, Moment, Phase, Record, Span};
use rollproof_core::node::{NodeName, Slot};

use super::{State, Timeline, View};

/// How long a process may take from its start, or from the end of a fault, to its first answer. Also how long it may be
/// down for that to count as a restart.
pub const GRACE: Duration = Duration::from_secs(20);

/// The faults that take a whole node away.
pub const NODE_FAULTS: [&str; 4] = ["crash", "reboot", "vanish", "wipe"];
/// The faults that stop a process, or cut it off.
pub const INTERRUPTIONS: [&str; 10] =
    ["kill", "terminate", "keep-down", "signal", "pause", "partition", "drop", "reject", "stall-disk", "fill-disk"];
const ADD_MEMBER: &str = "etcd-add-member";
const REMOVE_MEMBER: &str = "etcd-remove-member";

pub struct Fault<'a> {
    pub name: &'a str,
    nodes: &'a [NodeName],
    components: &'a [Component],
    /// From the start of its step. One that is never healed lasts for ever.
    pub span: Span,
}

impl Fault<'_> {
    pub fn is_on(&self, node: NodeName) -> bool {
        self.nodes.contains(&node)
    }

    pub fn names(&self, slot: Slot) -> bool {
        let is_meant = |component: &Component| component.contains(slot.component);
        self.is_on(slot.node) && (self.components.is_empty() || self.components.iter().any(is_meant))
    }

    pub fn is_on_network(&self) -> bool {
        matches!(self.name, "partition" | "drop" | "reject")
    }

    /// Whether a subject that it names cannot be expected to work.
    pub fn interrupts(&self) -> bool {
        NODE_FAULTS.contains(&self.name) || INTERRUPTIONS.contains(&self.name)
    }
}

/// Of a node, or of a process through all its restarts.
#[derive(Clone, Default)]
pub struct Life {
    pub began: Moment,
    /// One that has not ended lasts for ever.
    pub down: Vec<Span>,
    /// The starts of those times that the harness asked for.
    stops: BTreeSet<Moment>,
    pub removed: Option<Moment>,
}

impl Life {
    pub fn is_down(&self) -> bool {
        self.down.last().is_some_and(|span| span.to == forever())
    }

    /// It is down because the harness ended it.
    pub fn is_stopped(&self) -> bool {
        self.is_down() && self.down.last().is_some_and(|span| self.stops.contains(&span.from))
    }

    fn stop(&mut self, at: Moment, is_asked: bool) {
        if !self.is_down() {
            self.down.push(Span::new(at, forever()));
        }
        self.stops.extend(self.down.last().filter(|_| is_asked).map(|span| span.from));
    }

    fn start(&mut self, at: Moment) {
        self.down.last_mut().into_iter().for_each(|span| span.to = span.to.min(at));
    }
}

pub fn forever() -> Moment {
    Moment::default() + Duration::MAX
}

/// Which silences of a subject are no gap in what is known of it.
#[derive(Clone, Copy, PartialEq)]
pub enum Silence {
    /// Those of a rollout, or of a brief restart that was asked for.
    Restarts,
    /// Any in which it is down or interrupted, since it cannot be wrong then.
    Downtime,
}

#[derive(Default)]
pub struct Lifetimes<'a> {
    nodes: BTreeMap<NodeName, Life>,
    pub processes: BTreeMap<Slot, Life>,
    /// When a rollout was at work on each node.
    rollouts: BTreeMap<NodeName, Vec<Span>>,
    pub faults: Vec<Fault<'a>>,
}

impl<'a> Lifetimes<'a> {
    pub fn of(view: &View<'a>) -> Self {
        let mut this = Self::default();
        this.read_rollouts(view.records);
        this.read_faults(view.records);
        for Record { at, event } in view.records {
            this.read_life(*at, event);
        }
        this
    }

    fn read_life(&mut self, at: Moment, event: &Event) {
        let began = || Life { began: at, ..Life::default() };
        match event {
            Event::NodeAdded { node, .. } => {
                self.nodes.entry(*node).or_insert_with(began);
                self.on(*node).for_each(|life| life.removed = None);
            }
            Event::NodeDown { node } => self.on(*node).for_each(|life| life.stop(at, true)),
            Event::NodeUp { node } => self.nodes.get_mut(node).into_iter().for_each(|life| life.start(at)),
            Event::NodeRemoved { node } => self.on(*node).for_each(|life| life.removed = life.removed.or(Some(at))),
            Event::ProcessStarted { slot, .. } => self.processes.entry(*slot).or_insert_with(began).start(at),
            Event::ProcessStopping { slot } => self.processes.entry(*slot).or_default().stop(at, true),
            Event::ProcessExited { slot, asked, .. } => self.processes.entry(*slot).or_default().stop(at, *asked),
            Event::Phase { node, phase: Phase::MemberRemoved } => self.set_member_removed(*node, Some(at)),
            Event::Phase { node, phase: Phase::Joined } => self.set_member_removed(*node, None),
            Event::FaultBegan { name, nodes, .. } if [ADD_MEMBER, REMOVE_MEMBER].contains(&name.as_str()) => {
                let is_undone = |fault: &Fault| fault.name == name && fault.span.contains(at) && fault.span.to > at;
                let is_for_good = !self.faults.iter().any(|fault| is_undone(fault) && fault.span.to < forever());
                let removed = (name == REMOVE_MEMBER && is_for_good).then_some(at);
                nodes.iter().for_each(|node| self.set_member_removed(*node, removed));
            }
            _ => {}
        }
    }

    fn on(&mut self, node: NodeName) -> impl Iterator<Item = &mut Life> {
        let processes = self.processes.iter_mut().filter(move |(slot, _)| slot.node == node).map(|(_, life)| life);
        self.nodes.get_mut(&node).into_iter().chain(processes)
    }

    fn set_member_removed(&mut self, node: NodeName, removed: Option<Moment>) {
        self.processes.get_mut(&Slot::new(node, Component::Etcd)).into_iter().for_each(|life| life.removed = removed);
    }

    /// A phase is recorded when it is done, and its work begins at the one before.
    fn read_rollouts(&mut self, records: &[Record]) {
        let (mut since, mut current) = (None, None);
        let mut add = |node, span| self.rollouts.entry(node).or_default().push(span);
        for Record { at, event } in records {
            match event {
                Event::RolloutBegan { .. } => (since, current) = (Some(*at), None),
                Event::Phase { node, phase } => {
                    let from = since.replace(*at).filter(|_| *phase != Phase::Preflight);
                    add(*node, Span::new(from.unwrap_or(*at), *at));
                    current = Some(*node);
                }
                Event::RolloutEnded { stall, .. } => {
                    let (last, from) = (current.take(), since.take());
                    let stalled = stall.as_ref().and_then(|stall| stall.slot.map(|slot| slot.node).or(last));
                    stalled.zip(from).into_iter().for_each(|(node, from)| add(node, Span::new(from, *at)));
                }
                _ => {}
            }
        }
        let is_open = records.iter().rev().find_map(|record| match record.event {
            Event::RolloutBegan { .. } => Some(true),
            Event::RolloutEnded { .. } => Some(false),
            _ => None,
        });
        if let (Some(node), Some(from), Some(true)) = (current, since, is_open) {
            add(node, Span::new(from, forever()));
        }
    }

    fn read_faults(&mut self, records: &'a [Record]) {
        let (mut began, mut lasting) = (HashMap::new(), HashMap::new());
        for Record { at, event } in records {
            match event {
                Event::StepBegan { step, .. } => drop(began.insert(step, *at)),
                Event::FaultBegan { step, name, nodes, components, lasts } => {
                    let span = Span::new(began.remove(step).unwrap_or(*at), if *lasts { forever() } else { *at });
                    lasting.insert(step, self.faults.len());
                    self.faults.push(Fault { name, nodes, components, span });
                }
                Event::FaultHealed { step, error: None } => {
                    let fault = lasting.remove(step).and_then(|index| self.faults.get_mut(index));
                    fault.into_iter().for_each(|fault| fault.span.to = *at);
                }
                _ => {}
            }
        }
    }

    /// Every place where `component` has run.
    pub fn slots(&self, component: Component) -> impl Iterator<Item = Slot> {
        let slots = self.processes.keys().filter(move |slot| slot.component.contains(component));
        slots.filter(move |slot| slot.node.runs(component)).map(move |slot| Slot::new(slot.node, component))
    }

    pub fn process(&self, slot: Slot) -> Option<&Life> {
        let of_node = self.processes.iter().filter(|(other, _)| other.node == slot.node);
        of_node.filter(|(other, _)| other.component.contains(slot.component)).map(|(_, life)| life).next()
    }

    pub fn rollouts_on(&self, node: NodeName) -> &[Span] {
        self.rollouts.get(&node).map_or(&[], Vec::as_slice)
    }

    /// When no instance of `component` ran, though one had before.
    pub fn without_any(&self, component: Component) -> Vec<Span> {
        let lives = self.slots(component).filter_map(|slot| self.process(slot));
        let running = lives.flat_map(|life| super::spans::without(&[Span::new(life.began, forever())], &life.down));
        let running = Span::union(running);
        super::spans::without(
            Vec::from_iter(running.first().map(|s| Span::new(s.from, forever()))).as_slice(),
            &running,
        )
    }

    /// Tells `timeline` when its subject, a process, was not there.
    pub fn follow(&self, timeline: Timeline, slot: Slot, silence: Silence, view: &View) -> Timeline {
        let faults = self.faults.iter().filter(|fault| silence == Silence::Downtime && fault.interrupts());
        let faults = faults.filter(|fault| fault.is_on(slot.node)).map(|fault| fault.span);
        let life = self.process(slot).or(self.nodes.get(&slot.node));
        Timeline { retired: life.and_then(|life| life.removed), ..timeline }
            .absent(self.absences(life, slot.node, silence, view).chain(faults))
    }

    /// As [`Self::follow`], of a node.
    pub fn follow_node(&self, timeline: Timeline, node: NodeName, view: &View) -> Timeline {
        let life = self.nodes.get(&node);
        Timeline { retired: life.and_then(|life| life.removed), ..timeline }.absent(self.absences(
            life,
            node,
            Silence::Restarts,
            view,
        ))
    }

    /// When any instance of `component` restarted.
    pub fn restarts(&self, component: Component, view: &View) -> Vec<Span> {
        let of_slot = |slot| self.absences(self.process(slot), slot.node, Silence::Restarts, view);
        self.slots(component).flat_map(of_slot).collect()
    }

    fn absences(&self, life: Option<&Life>, node: NodeName, silence: Silence, view: &View) -> std::vec::IntoIter<Span> {
        let mut spans = self.rollouts_on(node).to_vec();
        if let Some(life) = life {
            let down = life.down.iter().map(|span| Span::new(span.from, span.to.min(life.removed.unwrap_or(span.to))));
            let is_restart = |span: &Span| span.length() <= GRACE && life.stops.contains(&span.from);
            spans.extend(down.filter(|span| silence == Silence::Downtime || is_restart(span)));
            spans.extend((life.began > view.window.from).then(|| Span::new(view.window.from, life.began)));
        }
        spans.into_iter()
    }
}

impl Timeline {
    /// Each absence reaches from the sample before it until the subject has had time to come back.
    pub fn absent(self, spans: impl IntoIterator<Item = Span>) -> Self {
        let pace = self.pace;
        self.with(spans.into_iter().map(|span| (Span::new(span.from - pace, span.to + GRACE), State::Absent)))
    }
}

#[cfg(test)]
mod tests {
    use rollproof_scenario::step::Action;

    use super::*;

    #[test]
    fn each_fault_that_is_named_here_exists() {
        for name in NODE_FAULTS.into_iter().chain(INTERRUPTIONS).chain([ADD_MEMBER, REMOVE_MEMBER]) {
            assert!(Action::FAULTS.iter().any(|(fault, _)| *fault == name), "{name}");
        }
    }
}
