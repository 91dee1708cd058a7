//! What can be done around one scenario without asking more of its cluster than a sound one can give.

use anyhow::{Result, ensure};

use rollproof_core::component::Component;

use super::{Activity, Episode, FaultKind, Operation, Plan, When};
use crate::driver::{Capability, Topology};
use crate::file::injection::{InjectionPoint, injection_points};
use crate::file::{Expectation, Scenario};
use crate::spec::ClusterSpec;
use crate::step::{Action, Step, Upgrade};

/// Each is a failover or a relist, and more would make a run too long to learn from.
const MOST_WITH_KUBERNETES: usize = 4;
const MOST_ON_ETCD: usize = 7;

pub struct Space {
    pub(super) scenario: Scenario,
}

impl Space {
    pub fn around(scenario: Scenario) -> Result<Self> {
        let driver = scenario.cluster.driver;
        ensure!(driver.has(Capability::Nodes), "the {driver} driver has no nodes to strike\n  help: explore a capture");
        ensure!(!scenario.quiet, "a `quiet` scenario's steps alone decide what is stored\n  help: remove `quiet`");
        ensure!(
            scenario.expect == Expectation::Held,
            "the scenario is not expected to hold, so a failure would be no find\n  help: choose a --variant that holds"
        );
        Ok(Self { scenario })
    }

    pub(super) fn has(&self, capability: Capability) -> bool {
        self.scenario.cluster.driver.has(capability)
    }

    pub(super) fn most_episodes(&self) -> usize {
        if self.has(Capability::Kubernetes) { MOST_WITH_KUBERNETES } else { MOST_ON_ETCD }
    }

    /// Whether its steps leave every node whole, so that a fault of ours is never the second.
    fn is_plain(&self) -> bool {
        let is_plain = |step: &Step| {
            use Action::*;
            matches!(step.action, Upgrade(_) | Observe(_) | Wait(_) | Apply(_) | Patch(_) | Delete(_) | Sequence(_))
        };
        self.scenario.faults.is_empty() && !*self.scenario.cluster.bootstrap && self.scenario.all_steps().all(is_plain)
    }

    pub(super) fn can_resize(&self) -> bool {
        self.is_plain() && self.scenario.cluster.driver.row().topology == Topology::EtcdMembers
    }

    /// The place of its first upgrade among its steps.
    pub(super) fn upgrade(&self) -> Option<(usize, &Upgrade)> {
        let mut steps = self.scenario.steps.iter().enumerate().filter(|(_, step)| step.is_enabled());
        steps.find_map(|(place, step)| match &step.action {
            Action::Upgrade(upgrade) => Some((place, &**upgrade)),
            _ => None,
        })
    }

    fn cluster(&self, plan: &Plan) -> ClusterSpec {
        let cluster = &*self.scenario.cluster;
        ClusterSpec { members: plan.members.map(Into::into).or(cluster.members), ..cluster.clone() }
    }

    /// Each moment that an episode can have.
    pub(super) fn points(&self, plan: &Plan) -> Vec<(When, InjectionPoint)> {
        let cluster = self.cluster(plan);
        let at_rest = |when| injection_points(&cluster, None).into_iter().map(move |point| (when, point));
        if !self.is_plain() || plan.is_alone {
            return at_rest(When::Before).collect();
        }
        let upgrade = self.upgrade().filter(|_| !self.has(Capability::Provider));
        let phases = upgrade.into_iter().flat_map(|(_, upgrade)| injection_points(&cluster, Some(upgrade)));
        let phases = phases.filter_map(|point| point.at.map(|(node, phase)| (When::At(node, phase), point)));
        at_rest(When::Before).chain(phases).chain(at_rest(When::After)).collect()
    }

    pub(super) fn allows(&self, Episode { when, activity }: &Episode, points: &[(When, InjectionPoint)]) -> bool {
        let Some((_, point)) = points.iter().find(|(other, _)| other == when) else { return false };
        let (has_kubernetes, is_at_rest) = (self.has(Capability::Kubernetes), point.at.is_none());
        let has_quorum = point.members - point.members_down > point.members / 2;
        let has_target = |target| point.targets.contains(target);
        let changes_members = is_at_rest && self.has(Capability::EtcdMembership);
        match activity {
            // A lone apiserver may be the one that the rollout has stopped.
            _ if !has_quorum || (point.members == 1 && has_kubernetes && !is_at_rest) => false,
            Activity::Clients(operations) => operations.iter().all(|operation| match operation {
                Operation::Watch { node, .. } | Operation::Lease { renewed: Some(node) } => has_target(node),
                Operation::Apply { .. } | Operation::Remove => has_kubernetes,
                _ => true,
            }),
            // The scenario's own triggers may fire at any time, and a bootstrap node is no member like the others.
            _ if !self.scenario.faults.is_empty() || *self.scenario.cluster.bootstrap => false,
            Activity::Fault(fault) => {
                let is_spare = point.can_spare_a_member();
                has_target(&fault.node)
                    && (is_spare || is_at_rest || !fault.kind.hits_etcd())
                    && (fault.writes == 0 || (is_spare && fault.kind.takes_member_away()))
                    && (!fault.ends_in_kill || self.can_kill_under(fault.kind))
                    && (self.has(Capability::Disks)
                        || !matches!(fault.kind, FaultKind::StallFsync | FaultKind::StallWrites))
                    && (point.members > 1 || !matches!(fault.kind, FaultKind::Partition))
            }
            Activity::MoveLeader => point.members > 1 && point.members_down == 0,
            Activity::Defragment(node) => has_target(node) && (is_at_rest || point.can_spare_a_member()),
            Activity::Join { .. } => changes_members && !has_kubernetes,
            Activity::Learner => changes_members,
            Activity::Wipe => changes_members && point.can_spare_a_member(),
            Activity::ForceNewCluster { .. } => changes_members && !has_kubernetes && point.members == 1,
        }
    }

    fn can_kill_under(&self, kind: FaultKind) -> bool {
        self.has(Capability::ComponentProcesses)
            && kind.leaves_etcd_running()
            && kind.component().is_none_or(|component| component == Component::Etcd)
    }

    /// Without the episodes that this cluster cannot have, and with the rest in the order in which they happen.
    pub fn fit(&self, mut plan: Plan) -> Plan {
        plan.members = plan.members.filter(|_| self.can_resize());
        plan.snapshots_often &= self.can_snapshot_often();
        let points = self.points(&plan);
        plan.episodes.retain(|episode| self.allows(episode, &points));
        plan.episodes.truncate(self.most_episodes());
        plan.episodes.sort_by_key(|episode| points.iter().position(|(when, _)| *when == episode.when));
        // Two at one phase would run at once.
        plan.episodes.dedup_by(|next, first| next.when == first.when && matches!(first.when, When::At(..)));
        plan
    }

    /// A flag of the scenario's own stays.
    pub(super) fn can_snapshot_often(&self) -> bool {
        self.has(Capability::CommandLines) && !self.scenario.cluster.flags.contains_key(&Component::Etcd)
    }
}
