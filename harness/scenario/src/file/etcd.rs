//! Settles whether a cluster's etcd follows kubeadm.

use rollproof_core::component::Component;

use super::Scenario;
use crate::driver::Capability;
use crate::spec::ClusterSpec;
use crate::step::{Action, Step};

/// Fills in `cluster.etcd`, unless it is to follow kubeadm.
pub fn settle(scenario: &mut Scenario, has_kubeadms_etcd: bool) {
    let cluster = &scenario.cluster;
    let could_follow = (cluster.driver.has(Capability::CommandLines) || cluster.driver.has(Capability::Kubeadm))
        && cluster.kubernetes.as_ref().is_some_and(|build| build.release().is_some());
    // A version that is named elsewhere was chosen with the usual one in mind.
    let is_named = cluster.versions.contains_key(&Component::Etcd)
        || cluster.nodes.values().any(|node| node.etcd.is_some() || node.versions.contains_key(&Component::Etcd))
        || scenario.all_steps().any(names_etcd);
    if is_named || !could_follow || !has_kubeadms_etcd {
        scenario.cluster.value.etcd.get_or_insert_with(ClusterSpec::usual_etcd);
    }
}

fn names_etcd(step: &Step) -> bool {
    match &step.action {
        Action::Upgrade(upgrade) => {
            upgrade.etcd.is_some()
                || upgrade.flags.contains_key(&Component::Etcd)
                || upgrade.env.contains_key(&Component::Etcd)
        }
        Action::Join(join) => join.new_node.names_etcd(),
        Action::EtcdAddMember(add) => add.new_node.names_etcd(),
        Action::Restart(restart) => {
            restart.version.is_some() && restart.processes.component.iter().any(|it| **it == Component::Etcd)
        }
        _ => false,
    }
}
