//! A history, sorted in one pass into what a cause is made from.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use rollproof_core::component::Component;
use rollproof_core::history::{Event, Exit, Launched, Moment, Record, Records, Span, Stage, Wiring};
use rollproof_core::node::{NodeName, Slot};
use rollproof_core::text::{brief, list};

pub struct Facts<'a> {
    pub records: &'a Records,
    /// When the cluster was up, and so well.
    pub came_up: Option<Moment>,
    /// When the observers stopped.
    pub end: Moment,
    /// In the order in which they began.
    pub steps: Vec<Step<'a>>,
    pub lives: BTreeMap<Slot, Vec<Life<'a>>>,
    pub rollouts: Vec<Span>,
    /// `None` in a history of format 1.
    pub wiring: Option<&'a Wiring>,
}

pub struct Step<'a> {
    pub path: &'a str,
    /// Its name, and a few of its settings.
    pub what: &'a str,
    pub details: Option<&'a str>,
    pub span: Span,
    pub has_failed: bool,
    pub fault: Option<Fault<'a>>,
}

pub struct Fault<'a> {
    pub nodes: &'a [NodeName],
    pub components: &'a [Component],
    /// `None` unless it took effect.
    pub proof: Option<&'a str>,
    /// When it was healed, or else the end. One that cannot be undone is over at once.
    pub until: Moment,
}

/// One process, from its start to its exit.
pub struct Life<'a> {
    pub started: Moment,
    pub launched: Option<&'a Launched>,
    pub told_to_stop: Option<Moment>,
    pub death: Option<Death<'a>>,
}

pub struct Death<'a> {
    pub at: Moment,
    pub exit: Exit,
    pub asked: bool,
    pub last_lines: &'a [String],
}

impl<'a> Facts<'a> {
    pub fn of(records: &'a Records) -> Self {
        let is_end = |record: &&Record| matches!(record.event, Event::Stage(Stage::Auditing | Stage::TearingDown));
        let end = records.events.iter().find(is_end).map_or(records.end, |record| record.at);
        let (came_up, steps, lives, rollouts, wiring) = Default::default();
        let mut facts = Self { records, came_up, end, steps, lives, rollouts, wiring };
        facts.read_steps();
        facts.read_lives();
        facts.read_stops_by_faults();
        facts
    }

    pub fn events(&self) -> impl DoubleEndedIterator<Item = (Moment, &'a Event)> + use<'a> {
        self.records.events.iter().map(|record| (record.at, &record.event))
    }

    pub fn events_in(&self, span: Span) -> impl DoubleEndedIterator<Item = (Moment, &'a Event)> + use<'a> {
        let all = &self.records.events;
        let from = all.partition_point(|record| record.at < span.from);
        let to = all.partition_point(|record| record.at <= span.to);
        all.get(from..to).unwrap_or_default().iter().map(|record| (record.at, &record.event))
    }

    pub fn events_until(&self, moment: Moment) -> impl DoubleEndedIterator<Item = (Moment, &'a Event)> + use<'a> {
        self.events_in(Span::new(Moment::default(), moment))
    }

    fn read_steps(&mut self) {
        let mut places = HashMap::<&str, usize>::new();
        for (at, event) in self.events() {
            let path = match event {
                Event::StepBegan { step, what, .. } => {
                    places.insert(step, self.steps.len());
                    self.steps.push(Step {
                        path: step,
                        what,
                        details: None,
                        span: Span::new(at, self.end),
                        has_failed: false,
                        fault: None,
                    });
                    continue;
                }
                Event::StepEnded { step, .. }
                | Event::FaultBegan { step, .. }
                | Event::FaultProved { step, .. }
                | Event::FaultHealed { step, .. } => step,
                Event::StepDetails(details) => &details.step,
                other => {
                    self.note(at, other);
                    continue;
                }
            };
            let Some(step) = places.get(path.as_str()).and_then(|place| self.steps.get_mut(*place)) else { continue };
            match (event, &mut step.fault) {
                (Event::StepEnded { error, .. }, _) => (step.span.to, step.has_failed) = (at, error.is_some()),
                (Event::StepDetails(details), _) => step.details = Some(&details.details),
                (Event::FaultBegan { nodes, components, lasts, .. }, fault) => {
                    *fault = Some(Fault { nodes, components, proof: None, until: if *lasts { self.end } else { at } });
                }
                (Event::FaultProved { proof, .. }, Some(fault)) => fault.proof = Some(proof),
                (Event::FaultHealed { error: None, .. }, Some(fault)) => fault.until = at,
                _ => {}
            }
        }
    }

    fn note(&mut self, at: Moment, event: &'a Event) {
        match event {
            Event::Stage(Stage::Stepping) => self.came_up = Some(at),
            Event::Wiring(wiring) => self.wiring = Some(wiring),
            Event::RolloutBegan { .. } => self.rollouts.push(Span::new(at, self.end)),
            Event::RolloutEnded { .. } => self.rollouts.last_mut().into_iter().for_each(|rollout| rollout.to = at),
            _ => {}
        }
    }

    fn read_lives(&mut self) {
        let (mut launches, mut last_lines) = (HashMap::new(), HashMap::<Slot, &[String]>::new());
        for (at, event) in self.events_until(self.end) {
            match event {
                Event::Launched(launched) => {
                    // Another build may end in another way.
                    last_lines.remove(&launched.slot);
                    launches.insert(launched.slot, &**launched);
                }
                // Lines that are the same as before are not recorded again.
                Event::LastLines(last) => drop(last_lines.insert(last.slot, &last.lines)),
                Event::ProcessStarted { slot, .. } => {
                    let life =
                        Life { started: at, launched: launches.get(slot).copied(), told_to_stop: None, death: None };
                    self.lives.entry(*slot).or_default().push(life);
                }
                Event::ProcessStopping { slot } => {
                    if let Some(life) = self.living(*slot) {
                        life.told_to_stop.get_or_insert(at);
                    }
                }
                Event::ProcessExited { slot, exit, asked } => {
                    let is_its_process =
                        |other: &Slot| other.node == slot.node && other.component.contains(slot.component);
                    let lines = last_lines.iter().find(|(other, _)| is_its_process(other)).map(|(_, lines)| lines);
                    let death =
                        Death { at, exit: *exit, asked: *asked, last_lines: lines.copied().unwrap_or_default() };
                    if let Some(life) = self.living(*slot) {
                        life.death = Some(death);
                    }
                }
                _ => {}
            }
        }
    }

    /// A fault sends its SIGTERM with no event of its own.
    fn read_stops_by_faults(&mut self) {
        for step in &self.steps {
            let terminates = |fault: &&Fault| {
                ["keep-down", "terminate"].contains(&step.name())
                    || fault.proof.is_some_and(|it| it.contains("SIGTERM"))
            };
            let Some(fault) = step.fault.as_ref().filter(terminates) else { continue };
            for (_, lives) in self.lives.iter_mut().filter(|(slot, _)| fault.touches(**slot)) {
                let started = lives.partition_point(|life| life.started <= step.span.from);
                if let Some(life) = lives[..started].last_mut() {
                    life.told_to_stop.get_or_insert(step.span.from);
                }
            }
        }
    }

    fn living(&mut self, slot: Slot) -> Option<&mut Life<'a>> {
        self.lives.get_mut(&slot)?.last_mut().filter(|life| life.death.is_none())
    }

    pub fn lives_of(&self, slot: Slot) -> &[Life<'a>] {
        self.lives.get(&slot).map_or(&[], Vec::as_slice)
    }

    /// The last process to have started by then.
    pub fn life_at(&self, slot: Slot, at: Moment) -> Option<&Life<'a>> {
        let lives = self.lives_of(slot);
        lives.get(lives.partition_point(|life| life.started <= at).checked_sub(1)?)
    }

    pub fn slots_of(&self, component: Component) -> impl Iterator<Item = Slot> {
        self.lives.keys().copied().filter(move |slot| slot.component == component)
    }

    /// Such as `kube-apiserver 1.34.3 on cp-1`, or `the controller wiper`.
    pub fn name(&self, slot: Slot, at: Moment) -> String {
        match self.life_at(slot, at).and_then(|life| life.launched?.version.as_ref()) {
            _ if slot.component == Component::Controller => format!("the controller `{}`", slot.node),
            _ if slot.component.name() == slot.node.to_string() => slot.component.to_string(),
            Some(version) => format!("{} {version} on {}", slot.component, slot.node),
            None => slot.to_string(),
        }
    }

    /// How it differed from a default one: by its flags, or by having been another version before.
    pub fn peculiarities(&self, slot: Slot, at: Moment) -> Option<String> {
        let launched = self.life_at(slot, at)?.launched?;
        let earlier = self.lives_of(slot).iter().rev().filter(|life| life.started <= at);
        let former = earlier
            .filter_map(|life| life.launched?.version.as_ref())
            .find(|it| Some(*it) != launched.version.as_ref());
        let upgrade = former.zip(launched.version.as_ref()).map(|(from, to)| format!("had gone from {from} to {to}"));
        let flags =
            (!launched.flags.is_empty()).then(|| format!("ran with `{}`", brief(&launched.flags.join(" "), 160)));
        let name = if upgrade.is_some() { slot.to_string() } else { self.name(slot, at) };
        let both: Vec<_> = upgrade.into_iter().chain(flags).collect();
        (!both.is_empty()).then(|| format!("{name} {}", both.join(", and ")))
    }

    pub fn api_versions(&self, at: Moment) -> Option<String> {
        let running =
            self.slots_of(Component::Apiserver).filter_map(|slot| self.life_at(slot, at)?.launched?.version.as_ref());
        let versions = BTreeSet::from_iter(running);
        (!versions.is_empty()).then(|| format!("kube-apiserver was at {}", list(versions)))
    }

    /// The first component that `text` names.
    pub fn slot_in(&self, text: &str) -> Option<Slot> {
        let place = |slot: &Slot| {
            let name = slot.to_string();
            let is_whole = |start: &usize| !text[start + name.len()..].starts_with(|c: char| c.is_ascii_digit());
            Some((text.match_indices(&name).map(|(start, _)| start).find(is_whole)?, *slot))
        };
        self.lives.keys().filter_map(place).min().map(|(_, slot)| slot)
    }

    /// Whether `client` fails when `server` does. A history that does not say how it is wired has the default wiring.
    pub fn depends_on(&self, client: Slot, server: Slot) -> bool {
        use Component::*;
        let is_local = client.node == server.node;
        let uses_balancer = match client.component {
            ControllerManager | Scheduler => self.wiring.is_some_and(|wiring| wiring.controllers_use_balancer),
            Kubelet => matches!(client.node, NodeName::Worker(_)),
            Haproxy | Controller => true,
            _ => false,
        };
        let uses_api = !matches!(client.component, Etcd | Vault | Mariadb | Containerd);
        client == server
            || match server.component {
                Etcd if self.wiring.is_some_and(|wiring| wiring.apiservers_use_all_members) => false,
                Etcd | Apiserver => uses_api && (is_local || uses_balancer),
                Haproxy => uses_balancer,
                Containerd => is_local && client.component == Kubelet,
                Mariadb => client.component == Vault,
                K3s => is_local,
                _ => false,
            }
    }
}

impl Step<'_> {
    pub fn name(&self) -> &str {
        self.what.split(' ').next().unwrap_or_default()
    }
}

impl Fault<'_> {
    /// One that names no component acts on its whole node.
    pub fn touches(&self, slot: Slot) -> bool {
        self.nodes.contains(&slot.node) && (self.components.is_empty() || self.components.contains(&slot.component))
    }
}
