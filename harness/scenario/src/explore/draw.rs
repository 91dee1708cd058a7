//! Draws new plans, and varies those that showed something new.

use std::collections::BTreeMap;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde::{Deserialize, Serialize};

use rollproof_core::value::{Period, Target};

use super::{Activity, Episode, Fault, FaultKind, Kind, Operation, Plan, Space, When};
use crate::driver::Capability;
use crate::file::injection::{InjectionPoint, control_plane_processes};

/// Of this many episodes that are drawn, the one of the least tried class is taken.
const CANDIDATES: usize = 4;
/// Within an election's timeout, past it, past a peer stream's and a request's, and past a short lease's after that.
const SECONDS: [u64; 4] = [1, 3, 8, 14];
/// The last is past the entries that a leader keeps for a member that is behind.
const MANY_WRITES: [u32; 2] = [200, 5600];
const KEYS: u8 = 3;

/// How often each class of episode has been drawn.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Tried(BTreeMap<String, u32>);

impl Tried {
    pub fn merge(&mut self, other: Self) {
        for (class, times) in other.0 {
            self.0.entry(class).and_modify(|own| *own = times.max(*own)).or_insert(times);
        }
    }
}

/// Episodes of one class are likely to show the same.
fn class(plan: &Plan, Episode { when, activity }: &Episode) -> String {
    let details = match activity {
        Activity::Fault(Fault { kind, node, length, .. }) => {
            let role = node.name().map_or(node.to_string(), |_| String::new());
            format!("{kind:?} {role} {}", length.0.as_secs() > SECONDS[1])
        }
        // There are too many sequences to tell apart, so each kind of operation counts as a class.
        Activity::Clients(operations) => format!("{:?}", operations.first().map(std::mem::discriminant)),
        other => format!("{other:?}"),
    };
    let when = match when {
        When::At(..) => "during",
        When::Before => "before",
        When::After => "after",
    };
    format!("{} {details} {when} {:?}", activity.name(), plan.members)
}

impl Space {
    /// A new plan. It takes some episodes of the `parents`, and the cluster of the first.
    pub fn draw(&self, seed: u64, parents: &[&Plan], tried: &mut Tried) -> Plan {
        let mut draw = Draw { space: self, random: StdRng::seed_from_u64(seed) };
        let cluster = parents.first().map_or_else(|| draw.cluster(), |parent| parent.keeping(|_| false));
        let mut plan = self.fit(cluster);
        let (points, inherited) = (self.points(&plan), parents.iter().flat_map(|parent| &parent.episodes));
        let inherited: Vec<_> = inherited.filter(|episode| self.allows(episode, &points)).collect();
        for episode in inherited.sample(&mut draw.random, self.most_episodes() / 3) {
            let varied = Some(draw.varied(episode, &points)).filter(|varied| self.allows(varied, &points));
            plan.episodes.push(varied.unwrap_or_else(|| Episode::clone(episode)));
        }
        for _ in plan.episodes.len()..self.most_episodes() {
            let drawn = (0..100).filter_map(|_| draw.episode(&points)).filter(|episode| self.allows(episode, &points));
            let times = |episode: &Episode| tried.0.get(&class(&plan, episode)).copied();
            let Some(episode) = drawn.take(CANDIDATES).min_by_key(times) else { break };
            *tried.0.entry(class(&plan, &episode)).or_default() += 1;
            plan.episodes.insert(draw.random.random_range(0..=plan.episodes.len()), episode);
        }
        self.fit(plan)
    }
}

struct Draw<'a> {
    space: &'a Space,
    random: StdRng,
}

impl Draw<'_> {
    fn one_of<T: Clone, const N: usize>(&mut self, options: [T; N]) -> T {
        options[self.random.random_range(0..N)].clone()
    }

    fn cluster(&mut self) -> Plan {
        let members = self.one_of([None, None, None, None, None, Some(1), Some(1), Some(5)]);
        Plan { members, snapshots_often: self.random.random_ratio(2, 3), ..Plan::default() }
    }

    fn point<'p>(&mut self, points: &'p [(When, InjectionPoint)]) -> Option<&'p (When, InjectionPoint)> {
        let phases = points.iter().filter(|(when, _)| matches!(when, When::At(..))).count() as f64;
        // What happens before an upgrade tries the old version, and leaves its traces for the new one.
        let weight = |(when, _): &(When, InjectionPoint)| match when {
            When::Before => 3.0,
            When::At(..) => 1.0 / phases,
            When::After => 1.0,
        };
        points.choose_weighted(&mut self.random, weight).ok()
    }

    fn episode(&mut self, points: &[(When, InjectionPoint)]) -> Option<Episode> {
        let (when, InjectionPoint { targets, .. }) = self.point(points)?;
        let activity = match self.random.random_range(0..20) {
            0..6 => Activity::Clients(self.operations(targets)?),
            6..14 => Activity::Fault(self.fault(targets)?),
            _ => {
                let (node, flag) = (self.target(targets)?, self.random.random());
                self.one_of([
                    Activity::MoveLeader,
                    Activity::Defragment(node),
                    Activity::Join { leads: flag },
                    Activity::Learner,
                    Activity::Wipe,
                    Activity::ForceNewCluster { loses_learner: flag },
                ])
            }
        };
        Some(Episode { when: *when, activity })
    }

    fn target(&mut self, targets: &[Target]) -> Option<Target> {
        targets.choose(&mut self.random).cloned()
    }

    fn fault(&mut self, targets: &[Target]) -> Option<Fault> {
        use FaultKind::*;
        let process = *control_plane_processes(&self.space.scenario.cluster).choose(&mut self.random)?;
        let kinds = [Kill(process), Terminate(process), Pause(process), Crash, Partition, Delay, Loss];
        let kind =
            if self.random.random_ratio(2, 9) { self.one_of([StallFsync, StallWrites]) } else { self.one_of(kinds) };
        Some(Fault {
            kind,
            node: self.target(targets)?,
            length: Period::secs(self.one_of(SECONDS)),
            writes: if self.random.random() { self.one_of(MANY_WRITES) } else { 0 },
            ends_in_kill: self.random.random_ratio(1, 3),
        })
    }

    fn operations(&mut self, targets: &[Target]) -> Option<Vec<Operation>> {
        (0..self.random.random_range(6..16)).map(|_| self.operation(targets)).collect()
    }

    fn operation(&mut self, targets: &[Target]) -> Option<Operation> {
        let (key, back) = (self.random.random_range(0..KEYS), self.one_of([0, 0, 1, 2]));
        if self.space.has(Capability::Kubernetes) && self.random.random_ratio(2, 3) {
            let (kind, generation) = (self.one_of(Kind::ALL), self.random.random_range(1..=3));
            let apply = Operation::Apply { kind, name: key, generation };
            return Some(if self.random.random_ratio(1, 5) { Operation::Remove } else { apply });
        }
        let node = self.target(targets)?;
        Some(match self.random.random_range(0..20) {
            0..4 => Operation::Put { key, times: self.one_of([1, 1, 5, 50]) },
            4..8 => Operation::Delete { key },
            8..12 => Operation::Compact { back },
            12..17 => Operation::Watch { node, back: self.one_of([None, Some(back)]), progress: self.random.random() },
            17..19 => Operation::Lease { renewed: self.one_of([None, Some(node)]) },
            _ => Operation::Fill(MANY_WRITES[0]),
        })
    }

    /// With one thing changed: its moment, a part of its fault, or some of its operations.
    fn varied(&mut self, episode: &Episode, points: &[(When, InjectionPoint)]) -> Episode {
        let mut varied = episode.clone();
        let targets = points.iter().find(|(when, _)| *when == episode.when).map_or(&[][..], |(_, it)| &it.targets);
        match (&mut varied.activity, self.random.random_range(0..5), self.fault(targets)) {
            (Activity::Fault(fault), 0, Some(other)) => fault.node = other.node,
            (Activity::Fault(fault), 1, Some(other)) => fault.length = other.length,
            (Activity::Fault(fault), 2, _) => fault.writes = self.one_of(MANY_WRITES),
            (Activity::Fault(fault), 3, _) => fault.ends_in_kill ^= true,
            (Activity::Clients(operations), 0..4, _) => {
                operations.truncate(operations.len() / 2);
                operations.extend(self.operations(targets).unwrap_or_default());
            }
            _ => varied.when = self.point(points).map_or(episode.when, |(when, _)| *when),
        }
        varied
    }
}
