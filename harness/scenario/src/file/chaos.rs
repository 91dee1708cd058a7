//! A `chaos` step is replaced by ordinary faults when the scenario is read, so that a run's folder, a replay and
//! a minimized scenario all show what the seed made of it.

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use rollproof_core::component::Component;
use rollproof_core::value::{Period, Target};
use rollproof_core::yaml::{self, Position, Problem};

use super::Scenario;
use super::injection::{InjectionPoint, control_plane_processes, injection_points};
use super::params::moved;
use super::sample::Sampler;
use crate::spec::ClusterSpec;
use crate::step::chaos::FaultKind;
use crate::step::{Action, Chaos};

const MOST_FAULTS: u32 = 100;
const SHORTEST: Period = Period::secs(1);

impl FaultKind {
    /// A seed picks by position, so a new kind must not join this default.
    const USUAL: [Self; 9] = {
        use FaultKind::*;
        [Kill, Terminate, Pause, Crash, Vanish, Partition, Delay, EtcdMoveLeader, EtcdDefragment]
    };
}

/// Draws one step's faults.
struct FaultPicker<'a> {
    chaos: &'a Chaos,
    injection_points: Vec<InjectionPoint>,
    processes: Vec<Component>,
    sampler: &'a mut Sampler,
}

impl FaultPicker<'_> {
    fn points_for(&self, kind: FaultKind, process: Option<Component>) -> Vec<InjectionPoint> {
        let hits_etcd = process.is_none_or(|process| process.contains(Component::Etcd));
        let suits = |point: &&InjectionPoint| match kind {
            FaultKind::EtcdMoveLeader => point.members > 1 && point.members_down == 0,
            _ => !hits_etcd || !self.chaos.keep_quorum || point.can_spare_a_member(),
        };
        self.injection_points.iter().filter(suits).cloned().collect()
    }

    /// `None` stands for a fault that takes no process.
    fn processes_for(&self, kind: FaultKind) -> Vec<Option<Component>> {
        let all = match kind {
            FaultKind::Kill | FaultKind::Terminate | FaultKind::Pause => {
                self.processes.iter().copied().map(Some).collect()
            }
            _ => vec![None],
        };
        all.into_iter().filter(|process| !self.points_for(kind, *process).is_empty()).collect()
    }

    /// The moment of a fault, and its steps: the fault, and a wait until its target is ready again.
    fn pick(&mut self, step: usize, number: u32) -> Option<(InjectionPoint, [Value; 2])> {
        let place = |what: &str| format!("steps.{step}.chaos.{number}.{what}");
        let wanted = if self.chaos.kinds.is_empty() { &FaultKind::USUAL[..] } else { &self.chaos.kinds };
        let kinds: Vec<_> = wanted.iter().copied().filter(|kind| !self.processes_for(*kind).is_empty()).collect();
        let kind = self.sampler.choose(&place("kind"), &kinds)?;
        let processes: Vec<_> = self.processes_for(kind).into_iter().flatten().collect();
        let process = self.sampler.choose(&place("component"), &processes);
        let mut point = self.sampler.choose(&place("at"), &self.points_for(kind, process))?;
        if !self.chaos.keep_quorum && point.at.is_none() && kind != FaultKind::Partition {
            point.targets.push(Target::ControlPlanes);
        }
        let mut options = match kind {
            FaultKind::EtcdMoveLeader => json!({}),
            FaultKind::Delay => json!({"node": self.sampler.choose(&place("node"), &point.targets)?, "by": "100ms"}),
            _ => json!({"node": self.sampler.choose(&place("node"), &point.targets)?}),
        };
        if let Some(process) = process {
            options["component"] = json!(process);
        }
        if kind != FaultKind::EtcdDefragment {
            options["for"] = json!(self.sampler.period(&place("for"), SHORTEST, self.chaos.longest)?);
        }
        let id = format!("{kind}-{step}-{number}");
        let recovery = match kind {
            // The new leader may be the node whose apiserver the rollout has stopped.
            FaultKind::EtcdMoveLeader if self.processes.contains(&Component::Etcd) => {
                json!({"node": {"targetOf": id}, "component": "etcd"})
            }
            _ => json!({"node": {"targetOf": id}}),
        };
        Some((point, [json!({kind.to_string(): options, "id": id}), json!({"wait": {"ready": recovery}})]))
    }
}

impl Chaos {
    fn drawn(
        &self,
        cluster: &ClusterSpec,
        step: usize,
        at: Position,
        sampler: &mut Sampler,
    ) -> Result<Action, Problem> {
        if !(1..=MOST_FAULTS).contains(&self.faults) || self.longest.0 < SHORTEST.0 {
            let help = format!("use 1 to {MOST_FAULTS} `faults`, and a `longest` of at least {SHORTEST}");
            return Err(Problem::new(at, "`chaos` cannot draw that", help));
        }
        let mut picker = FaultPicker {
            chaos: self,
            injection_points: injection_points(cluster, self.upgrade.as_ref()),
            processes: control_plane_processes(cluster),
            sampler,
        };
        let picked: Option<Vec<_>> = (1..=self.faults).map(|number| picker.pick(step, number)).collect();
        let help = "give the cluster three members, name other `kinds`, or write `keepQuorum: false`";
        let picked =
            picked.ok_or_else(|| Problem::new(at, "`chaos` has no fault that this cluster could bear", help))?;
        let Some(mut upgrade) = self.upgrade.clone() else {
            return read(&json!({"sequence": Vec::from_iter(picked.into_iter().flat_map(|(_, steps)| steps))}), at);
        };
        for (point, steps) in picked {
            let moment = point.at.map(|(node, phase)| json!({"node": node, "phase": phase}));
            upgrade.faults.push(read(&json!({"at": moment, "hold": true, "do": steps}), at)?);
        }
        Ok(Action::Upgrade(Box::new(upgrade)))
    }
}

/// As if it were written at `at`.
pub(super) fn read<T: DeserializeOwned>(written: &Value, at: Position) -> Result<T, Problem> {
    let mut problems = Vec::new();
    let tree = moved(moved(yaml::parse(&written.to_string(), &mut problems)?, Position::default()), at);
    let value = yaml::decode(&tree, "".as_ref(), &mut problems).filter(|_| problems.is_empty());
    value.ok_or_else(|| problems.pop().unwrap_or_else(|| Problem::new(at, "`chaos` drew no fault", "name its `kinds`")))
}

pub fn expand(scenario: &mut Scenario, sampler: &mut Sampler, problems: &mut Vec<Problem>) {
    for (number, step) in (1..).zip(&mut scenario.steps) {
        let Action::Chaos(chaos) = &step.action else { continue };
        match chaos.drawn(&scenario.cluster, number, step.at, sampler) {
            Ok(action) => step.value.action = action,
            Err(problem) => problems.push(problem),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::snapshot::Snapshot;
    use crate::{Choice, Source};

    fn load(cluster: &str, chaos: &str, seed: u64) -> Result<Scenario, String> {
        let head = "apiVersion: rollproof/v1\nkind: Scenario\nname: a\ninvariants: [etcd-quorum]";
        let source = Source::new("a", format!("{head}\ncluster: {cluster}\nsteps: [{chaos}]"));
        crate::load(&source, &Choice { seed, ..Choice::default() }).map_err(|mistakes| mistakes.to_string())
    }

    /// The draws of the only fault, for many seeds.
    fn faults(cluster: &str, chaos: &str) -> Vec<String> {
        let of_seed = |seed| {
            rollproof_core::text::list(load(cluster, chaos, seed).unwrap().draws.iter().map(|drawn| &drawn.value))
        };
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
        assert!(
            faults(three, shrinking).iter().all(|fault| fault.contains(":preflight") || fault.contains(":leadership"))
        );
        assert!(
            faults("{kubernetes: 1.33.4, controlPlanes: 1}", "{chaos: {faults: 1, kinds: [kill, crash]}}")
                .iter()
                .all(|fault| fault.starts_with("kube-"))
        );
    }

    #[test]
    fn what_cannot_be_drawn_is_refused() {
        let mut snapshot = Snapshot::default();
        for (cluster, step, expected) in [
            ("{driver: etcd, members: 1}", "chaos", "keepQuorum: false"),
            ("{driver: etcd}", "{chaos: 0}", "1 to 100"),
            ("{driver: etcd}", "{sequence: [chaos]}", "inside another step"),
        ] {
            snapshot.add(
                &format!("cluster: {cluster}\nsteps: [{step}]"),
                &load(cluster, step, 0).unwrap_err(),
                expected,
            );
        }
        snapshot.assert_matches("chaos");
    }
}
