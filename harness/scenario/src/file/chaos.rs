//! A `chaos` step is replaced by ordinary faults when the scenario is read, so that a run's folder, a replay and
//! a minimized scenario all show what the seed made of it.

use std::fmt;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use rollproof_core::component::Component;
use rollproof_core::history::Phase;
use rollproof_core::node::NodeName;
use rollproof_core::value::Period;
use rollproof_core::version::Product;
use rollproof_core::yaml::{self, Position, Problem};

use super::Scenario;
use super::draw::Drawer;
use super::params::moved;
use crate::spec::{ClusterSpec, Strategy};
use crate::step::chaos::FaultKind;
use crate::step::{Action, Chaos, Upgrade};

const MOST_FAULTS: u32 = 100;
const SHORTEST: Period = Period::secs(1);

impl FaultKind {
    /// A seed picks by position, so a new kind must not join this default.
    const USUAL: [Self; 9] = {
        use FaultKind::*;
        [Kill, Terminate, Pause, Crash, Vanish, Partition, Delay, EtcdMoveLeader, EtcdDefragment]
    };
}

/// A point at which a fault can strike.
#[derive(Clone)]
struct Opening {
    at: Option<(NodeName, Phase)>,
    /// Targets on which everything is running then.
    victims: Vec<String>,
    members: usize,
    members_down: usize,
}

impl fmt::Display for Opening {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.at.map_or(Ok(()), |(node, phase)| write!(f, "{node}:{phase}"))
    }
}

impl Opening {
    fn by_role(at: Option<(NodeName, Phase)>, members: usize) -> Self {
        let victims = ["etcd-leader", "etcd-follower"].into_iter().take(members).map(str::to_owned).collect();
        Self { at, victims, members, members_down: 0 }
    }

    fn can_spare_a_member(&self) -> bool {
        self.members.saturating_sub(self.members_down + 1) > self.members / 2
    }
}

fn openings(cluster: &ClusterSpec, upgrade: Option<&Upgrade>) -> Vec<Opening> {
    let members: Vec<_> = cluster.first_nodes().into_iter().filter(|node| node.runs(Component::Etcd)).collect();
    let Some(upgrade) = upgrade else { return vec![Opening::by_role(None, members.len())] };
    let restarts_etcd = cluster.driver.has_node_images() || upgrade.target(Product::Etcd, cluster.driver).is_some();
    let in_place = |node: NodeName, phase| {
        let is_stopped = matches!(phase, Phase::Stopped | Phase::Started);
        let victims = members.iter().filter(|own| !is_stopped || **own != node).map(ToString::to_string).collect();
        let members_down = usize::from(is_stopped && restarts_etcd);
        Opening { at: Some((node, phase)), victims, members: members.len(), members_down }
    };
    let replacing = |node, phase| {
        let has_left = !matches!(phase, Phase::Preflight | Phase::LeadershipMoved);
        Opening::by_role(Some((node, phase)), members.len() + usize::from(upgrade.surges()) - usize::from(has_left))
    };
    let of_node = |node: &NodeName| {
        use Phase::*;
        match upgrade.strategy {
            Strategy::InPlace => [Preflight, Stopped, Started, Ready].map(|phase| in_place(*node, phase)),
            Strategy::Replace => {
                [Preflight, LeadershipMoved, MemberRemoved, Deleted].map(|phase| replacing(*node, phase))
            }
        }
    };
    let rolled =
        members.iter().filter(|node| upgrade.nodes.is_empty() || upgrade.nodes.iter().any(|own| own.value == **node));
    rolled.flat_map(of_node).filter(|opening| !opening.victims.is_empty()).collect()
}

/// Draws one step's faults.
struct Dealer<'a> {
    chaos: &'a Chaos,
    openings: Vec<Opening>,
    processes: Vec<Component>,
    drawer: &'a mut Drawer,
}

impl Dealer<'_> {
    fn openings_for(&self, kind: FaultKind, process: Option<Component>) -> Vec<Opening> {
        let hits_etcd = process.is_none_or(|own| matches!(own, Component::Etcd | Component::K3s));
        let suits = |opening: &&Opening| match kind {
            FaultKind::EtcdMoveLeader => opening.members > 1 && opening.members_down == 0,
            _ => !hits_etcd || !self.chaos.keep_quorum || opening.can_spare_a_member(),
        };
        self.openings.iter().filter(suits).cloned().collect()
    }

    /// `None` stands for a fault that takes no process.
    fn processes_for(&self, kind: FaultKind) -> Vec<Option<Component>> {
        let all = match kind {
            FaultKind::Kill | FaultKind::Terminate | FaultKind::Pause => {
                self.processes.iter().copied().map(Some).collect()
            }
            _ => vec![None],
        };
        all.into_iter().filter(|process| !self.openings_for(kind, *process).is_empty()).collect()
    }

    /// The moment of a fault, and its steps: the fault, and a wait until its victim is well again.
    fn deal(&mut self, step: usize, number: u32) -> Option<(Opening, [Value; 2])> {
        let place = |what: &str| format!("steps.{step}.chaos.{number}.{what}");
        let wanted = if self.chaos.kinds.is_empty() { &FaultKind::USUAL[..] } else { &self.chaos.kinds };
        let kinds: Vec<_> = wanted.iter().copied().filter(|kind| !self.processes_for(*kind).is_empty()).collect();
        let kind = self.drawer.choose(&place("kind"), &kinds)?;
        let processes: Vec<_> = self.processes_for(kind).into_iter().flatten().collect();
        let process = self.drawer.choose(&place("component"), &processes);
        let mut opening = self.drawer.choose(&place("at"), &self.openings_for(kind, process))?;
        if !self.chaos.keep_quorum && opening.at.is_none() && kind != FaultKind::Partition {
            opening.victims.push("members".to_owned());
        }
        let mut options = match kind {
            FaultKind::EtcdMoveLeader => json!({}),
            FaultKind::Delay => json!({"node": self.drawer.choose(&place("node"), &opening.victims)?, "by": "100ms"}),
            _ => json!({"node": self.drawer.choose(&place("node"), &opening.victims)?}),
        };
        if let Some(process) = process {
            options["component"] = json!(process);
        }
        if kind != FaultKind::EtcdDefragment {
            options["for"] = json!(self.drawer.period(&place("for"), SHORTEST, self.chaos.longest)?);
        }
        let id = format!("{kind}-{step}-{number}");
        let recovery = match kind {
            // The new leader may be the node whose apiserver the rollout has stopped.
            FaultKind::EtcdMoveLeader if self.processes.contains(&Component::Etcd) => {
                json!({"node": {"targetOf": id}, "component": "etcd"})
            }
            _ => json!({"node": {"targetOf": id}}),
        };
        Some((opening, [json!({kind.to_string(): options, "id": id}), json!({"wait": {"ready": recovery}})]))
    }
}

impl Chaos {
    fn drawn(&self, cluster: &ClusterSpec, step: usize, at: Position, drawer: &mut Drawer) -> Result<Action, Problem> {
        if !(1..=MOST_FAULTS).contains(&self.faults) || self.longest.0 < SHORTEST.0 {
            let help = format!("use 1 to {MOST_FAULTS} `faults`, and a `longest` of at least {SHORTEST}");
            return Err(Problem::new(at, "`chaos` cannot draw that", help));
        }
        let member = cluster.first_nodes().into_iter().find(|node| node.runs(Component::Etcd));
        let mut processes = member.map(|node| cluster.processes_on(node)).unwrap_or_default();
        processes.retain(|own| {
            matches!(own, Component::Etcd | Component::Apiserver | Component::K3s) || Component::ELECTING.contains(own)
        });
        let mut dealer = Dealer { chaos: self, openings: openings(cluster, self.upgrade.as_ref()), processes, drawer };
        let dealt: Option<Vec<_>> = (1..=self.faults).map(|number| dealer.deal(step, number)).collect();
        let help = "give the cluster three members, name other `kinds`, or write `keepQuorum: false`";
        let dealt = dealt.ok_or_else(|| Problem::new(at, "`chaos` has no fault that this cluster could bear", help))?;
        let Some(mut upgrade) = self.upgrade.clone() else {
            return read(&json!({"sequence": Vec::from_iter(dealt.into_iter().flat_map(|(_, steps)| steps))}), at);
        };
        for (opening, steps) in dealt {
            let moment = opening.at.map(|(node, phase)| json!({"node": node, "phase": phase}));
            upgrade.faults.push(read(&json!({"at": moment, "hold": true, "do": steps}), at)?);
        }
        Ok(Action::Upgrade(Box::new(upgrade)))
    }
}

/// As if it were written at `at`.
fn read<T: DeserializeOwned>(written: &Value, at: Position) -> Result<T, Problem> {
    let mut problems = Vec::new();
    let tree = moved(moved(yaml::parse(&written.to_string(), &mut problems)?, Position::default()), at);
    let value = yaml::decode(&tree, "".as_ref(), &mut problems).filter(|_| problems.is_empty());
    value.ok_or_else(|| problems.pop().unwrap_or_else(|| Problem::new(at, "`chaos` drew no fault", "name its `kinds`")))
}

pub fn expand(scenario: &mut Scenario, drawer: &mut Drawer, problems: &mut Vec<Problem>) {
    for (number, step) in (1..).zip(&mut scenario.steps) {
        let Action::Chaos(chaos) = &step.action else { continue };
        match chaos.drawn(&scenario.cluster, number, step.at, drawer) {
            Ok(action) => step.value.action = action,
            Err(problem) => problems.push(problem),
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::{Choice, Source};

    use super::*;

    fn load(cluster: &str, chaos: &str, seed: u64) -> Result<Scenario, String> {
        let head = "apiVersion: rollproof/v1\nkind: Scenario\nname: a\ninvariants: [etcd-quorum]";
        let source = Source::new("a", format!("{head}\ncluster: {cluster}\nsteps: [{chaos}]"));
        crate::load(&source, &Choice { seed, ..Choice::default() }).map_err(|mistakes| mistakes.to_string())
    }

    /// The draws of the only fault, for many seeds.
    fn faults(cluster: &str, chaos: &str) -> Vec<String> {
        let of_seed =
            |seed| rollproof_core::text::list(load(cluster, chaos, seed).unwrap().draws.iter().map(|own| &own.value));
        (0..40).map(of_seed).collect()
    }

    #[test]
    fn a_seed_fixes_the_faults_and_the_run_keeps_them_written_out() {
        for chaos in
            ["chaos", "{chaos: {upgrade: {to: 1.34.3}}}", "{chaos: {upgrade: {to: 1.34.3, strategy: replace}}}"]
        {
            let text = |seed| load("{kubernetes: 1.33.4}", chaos, seed).unwrap().to_yaml().unwrap();
            assert!(text(1) == text(1) && text(1) != text(2) && !text(1).contains("chaos"));
            let again = crate::load(&Source::new("a", text(1)), &Choice::default()).unwrap();
            assert_eq!(again.to_yaml().unwrap(), text(1));
        }
    }

    #[test]
    fn no_member_is_hit_while_quorum_needs_it_unless_that_is_asked_for() {
        let three = "{driver: etcd, etcd: 3.4.23}";
        let is_down = |fault: &String| fault.contains(":stopped") || fault.contains(":started");
        let in_place = |more| format!("{{chaos: {{faults: 1, upgrade: {{to: 3.5.16}}, {more}}}}}");
        assert!(!faults(three, &in_place("")).iter().any(is_down));
        assert!(faults(three, &in_place("keepQuorum: false")).iter().any(is_down));
        assert!(faults("{driver: etcd, etcd: 3.4.23, members: 5}", &in_place("")).iter().any(is_down));

        let shrinking = "{chaos: {faults: 1, kinds: crash, upgrade: {to: 3.5.16, strategy: replace, maxSurge: 0}}}";
        assert!(faults(three, shrinking).iter().all(|own| own.contains(":preflight") || own.contains(":leadership")));
        assert!(
            faults("{kubernetes: 1.33.4, controlPlanes: 1}", "{chaos: {faults: 1, kinds: [kill, crash]}}")
                .iter()
                .all(|own| own.starts_with("kube-"))
        );
    }

    #[test]
    fn what_cannot_be_drawn_is_refused() {
        assert!(load("{driver: etcd, members: 1}", "chaos", 0).unwrap_err().contains("keepQuorum: false"));
        assert!(load("{driver: etcd}", "{chaos: 0}", 0).unwrap_err().contains("1 to 100"));
        assert!(load("{driver: etcd}", "{sequence: [chaos]}", 0).unwrap_err().contains("inside another step"));
    }
}
