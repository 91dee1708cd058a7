//! Which nodes have a role at this moment.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::coordination::v1::Lease;
use kube::Api;

use rollproof_agent::wait::until;
use rollproof_core::component::Component;
use rollproof_core::history::MemberRole;
use rollproof_core::node::NodeName;
use rollproof_core::value::Target;

use super::Cluster;

/// An election that is under way ends within this.
const ELECTION: Duration = Duration::from_secs(5);

impl Cluster {
    pub async fn resolve(&self, target: &Target) -> Result<Vec<NodeName>> {
        let nodes = match target {
            Target::Node(node) => vec![*node],
            Target::ControlPlanes => self.nodes_with(Component::Etcd),
            Target::Workers => self.nodes_with(Component::Kubelet),
            Target::EtcdLeader => vec![until(ELECTION, || self.etcd_leader()).await?],
            Target::EtcdFollower => {
                let first = || async {
                    self.etcd_in_role(MemberRole::Follower).await.first().copied().context("etcd has no follower")
                };
                vec![until(ELECTION, first).await?]
            }
            Target::HolderOf(lease) => {
                let holder = self.holder_of(lease.as_str()).await?;
                vec![NodeName::of_holder(&holder).with_context(|| format!("{holder} holds {lease}, and is no node"))?]
            }
            Target::Upgrading | Target::OfStep(_) | Target::Observers => bail!("`{target}` means no node here"),
        };
        ensure!(!nodes.is_empty(), "there are no {target}");
        Ok(nodes)
    }

    /// The identity in a lease of kube-system.
    pub async fn holder_of(&self, lease: &str) -> Result<String> {
        let read = |client| async move { Ok(Api::<Lease>::namespaced(client, "kube-system").get(lease).await?) };
        let spec = self.through_any_apiserver(Duration::from_secs(2), read).await?.spec;
        let holder = spec.and_then(|spec| spec.holder_identity).filter(|holder| !holder.is_empty());
        holder.with_context(|| format!("nobody holds {lease}"))
    }
}
