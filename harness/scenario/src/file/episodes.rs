//! Which runs can follow each other on one cluster.

use super::Scenario;
use crate::driver::Capability;
use crate::invariant::{Check, Invariant};
use crate::step::{Action, Step};

impl Scenario {
    /// Why its steps need a fresh cluster, unless they leave the cluster as they found it once their faults are undone.
    pub fn why_not_episodic(&self) -> Option<String> {
        let leaves_no_trace = |step: &&Step| {
            use Action::*;
            matches!(
                step.action,
                Observe(_)
                    | Wait(_)
                    | Guard(_)
                    | Repeat(_)
                    | Sequence(_)
                    | Parallel(_)
                    | Heal(_)
                    | Kill(_)
                    | Terminate(_)
                    | KeepDown(_)
                    | Pause(_)
                    | Crash(_)
                    | Reboot(_)
                    | Vanish(_)
                    | Partition(_)
                    | Drop(_)
                    | Reject(_)
                    | Reset(_)
                    | Loss(_)
                    | Delay(_)
                    | StallDisk(_)
                    | EtcdMoveLeader(_)
                    | EtcdCompact(_)
                    | EtcdDefragment(_)
                    | BalancerRestart(_)
            )
        };
        let names_steps =
            |invariant: &&Invariant| invariant.window.is_some() || matches!(invariant.check, Check::Timing(_));
        let of_steps = self.all_steps().filter(|step| step.is_enabled()).find(|step| !leaves_no_trace(step));
        let of_invariants = self.invariants.iter().map(|invariant| &invariant.value).find(names_steps);
        let of_cluster = (!self.cluster.driver.has(Capability::Nodes) || self.cluster.capture.is_some())
            .then(|| "its cluster is external, or a copy".to_owned());
        of_cluster
            .or(of_steps.map(|step| format!("`{}` changes the cluster", step.action.name())))
            .or(of_invariants.map(|invariant| format!("`{}` judges only a part of the run", invariant.name())))
    }

    /// Whether its steps can be performed on the cluster of `first`, and under its observers.
    pub fn can_follow(&self, first: &Self) -> bool {
        let setting = |it: &Self| serde_json::to_value((&it.cluster, &it.load, it.quiet, &it.invariants)).ok();
        [self, first].iter().all(|it| it.why_not_episodic().is_none()) && setting(self) == setting(first)
    }
}

#[cfg(test)]
mod tests {
    use crate::{Choice, Scenario, Source};

    fn load(cluster: &str, step: &str) -> Scenario {
        let text =
            format!("{{apiVersion: rollproof/v1, kind: Scenario, name: a, cluster: {cluster}, steps: [{step}]}}");
        crate::load(&Source::new("a", text), &Choice::default()).unwrap()
    }

    #[test]
    fn only_faults_that_are_undone_can_follow_each_other_and_only_on_the_same_cluster() {
        let first = load("{driver: etcd}", "chaos");
        assert!(load("{driver: etcd}", "{pause: etcd-1, for: 1s}").can_follow(&first));
        assert!(!load("{driver: etcd, members: 5}", "chaos").can_follow(&first));
        let upgrade = load("{driver: etcd}", "{sequence: [{upgrade: {to: 3.5.30}}]}");
        assert_eq!(upgrade.why_not_episodic().unwrap(), "`upgrade` changes the cluster");
    }
}
