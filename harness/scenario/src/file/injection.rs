//! Where in a scenario a drawn fault can strike, and whom.

use std::fmt;

use rollproof_core::component::Component;
use rollproof_core::history::Phase;
use rollproof_core::node::NodeName;
use rollproof_core::value::Target;
use rollproof_core::version::Product;

use crate::spec::{ClusterSpec, Strategy};
use crate::step::Upgrade;

/// A point at which a fault can be injected.
#[derive(Clone)]
pub struct InjectionPoint {
    pub at: Option<(NodeName, Phase)>,
    /// Targets on which everything is running then.
    pub targets: Vec<Target>,
    pub members: usize,
    pub members_down: usize,
}

impl fmt::Display for InjectionPoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.at.map_or(Ok(()), |(node, phase)| write!(f, "{node}:{phase}"))
    }
}

impl InjectionPoint {
    fn by_role(at: Option<(NodeName, Phase)>, members: usize) -> Self {
        let targets = [Target::EtcdLeader, Target::EtcdFollower].into_iter().take(members).collect();
        Self { at, targets, members, members_down: 0 }
    }

    pub fn can_spare_a_member(&self) -> bool {
        self.members.saturating_sub(self.members_down + 1) > self.members / 2
    }
}

pub fn injection_points(cluster: &ClusterSpec, upgrade: Option<&Upgrade>) -> Vec<InjectionPoint> {
    let members: Vec<_> = cluster.first_nodes().into_iter().filter(|node| node.runs(Component::Etcd)).collect();
    let Some(upgrade) = upgrade else { return vec![InjectionPoint::by_role(None, members.len())] };
    let restarts_etcd = cluster.driver.has_node_images()
        || cluster.follows_kubeadm()
        || upgrade.target(Product::Etcd, cluster.driver).is_some();
    let in_place = |node: NodeName, phase| {
        let is_stopped = matches!(phase, Phase::Stopped | Phase::Started);
        let targets =
            members.iter().filter(|member| !is_stopped || **member != node).copied().map(Target::Node).collect();
        let members_down = usize::from(is_stopped && restarts_etcd);
        InjectionPoint { at: Some((node, phase)), targets, members: members.len(), members_down }
    };
    let replacing = |node, phase| {
        let has_left = !matches!(phase, Phase::Preflight | Phase::LeadershipMoved);
        InjectionPoint::by_role(
            Some((node, phase)),
            members.len() + usize::from(upgrade.surges()) - usize::from(has_left),
        )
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
    let rolled = members
        .iter()
        .filter(|node| upgrade.nodes.is_empty() || upgrade.nodes.iter().any(|listed| listed.value == **node));
    rolled.flat_map(of_node).filter(|point| !point.targets.is_empty()).collect()
}

/// Those of a member's processes that make up the control plane.
pub fn control_plane_processes(cluster: &ClusterSpec) -> Vec<Component> {
    let member = cluster.first_nodes().into_iter().find(|node| node.runs(Component::Etcd));
    let mut processes = member.map(|node| cluster.processes_on(node)).unwrap_or_default();
    processes.retain(|process| {
        process.contains(Component::Etcd)
            || process.contains(Component::Apiserver)
            || Component::ELECTING.contains(process)
    });
    processes
}
