//! The `etcd` driver, which runs nothing else, and the files and flags of an etcd member, which `native` shares.

use anyhow::Result;
use async_trait::async_trait;
use futures::future::try_join_all;

use rollproof_agent::protocol::File;
use rollproof_core::component::Component;
use rollproof_core::node::{NodeName, Slot};
use rollproof_core::value::Flags;
use rollproof_core::version::Minor;
use rollproof_engine::environment::architecture;

use super::native::Processes;
use crate::cluster::{Cluster, Driver, NodeKind};
use crate::etcd::{CLIENT_PORT, ETCD_DATA};
use crate::pki::{Authority, Subject, pair_files};

pub const PKI: &str = "/etc/kubernetes/pki/etcd";

pub struct EtcdOnly;

#[async_trait]
impl Driver for EtcdOnly {
    async fn boot(&self, cluster: &Cluster) -> Result<()> {
        try_join_all(cluster.spec.first_nodes().into_iter().map(|node| cluster.add_node(node))).await?;
        cluster.boot_all(&[Component::Etcd]).await
    }

    fn kind_of(&self, _: NodeName) -> &'static dyn NodeKind {
        &Processes
    }
}

pub fn certificate_files() -> Vec<String> {
    vec![format!("{PKI}/peer.crt"), format!("{PKI}/ca.crt")]
}

pub fn files(cluster: &Cluster, node: NodeName, authority: &Authority) -> Result<Vec<File>> {
    let mut files = vec![File::new(format!("{PKI}/ca.crt"), authority.pair.cert.clone())];
    for role in ["server", "peer"] {
        let subject = Subject::server(node, [cluster.network.address(node).to_string()]);
        let pair = cluster.issue(authority, Slot::new(node, Component::Etcd), subject)?;
        files.extend(pair_files(&format!("{PKI}/{role}"), &pair));
    }
    Ok(files)
}

pub fn command(cluster: &Cluster, node: NodeName) -> Result<Vec<String>> {
    let slot = Slot::new(node, Component::Etcd);
    let initial_members = cluster.spec.first_nodes().into_iter().filter(|node| node.runs(Component::Etcd));
    let joined = cluster.etcd.members_at_join(node);
    let mut flags = Flags::default();
    flags
        .set("name", node)
        .set("data-dir", ETCD_DATA)
        .set("listen-client-urls", format!("https://0.0.0.0:{CLIENT_PORT}"))
        .set("advertise-client-urls", cluster.etcd.client_url(node))
        .set("listen-peer-urls", cluster.etcd.peer_url(node))
        .set("initial-advertise-peer-urls", cluster.etcd.peer_url(node))
        .set("initial-cluster", joined.clone().unwrap_or_else(|| cluster.etcd.initial_cluster(initial_members)));
    if joined.is_some_and(|members| members.contains(',')) {
        flags.set("initial-cluster-state", "existing");
    }
    for (prefix, role) in [("", "server"), ("peer-", "peer")] {
        flags
            .set(&format!("{prefix}cert-file"), format!("{PKI}/{role}.crt"))
            .set(&format!("{prefix}key-file"), format!("{PKI}/{role}.key"))
            .set(&format!("{prefix}trusted-ca-file"), format!("{PKI}/ca.crt"))
            .set(&format!("{prefix}client-cert-auth"), true);
    }
    // kubeadm's setting. An apiserver's watch cache falls behind without it.
    let minor = cluster.builds.version(slot)?.minor();
    match minor {
        Minor(3, 5) => flags.set("experimental-watch-progress-notify-interval", "5s"),
        Minor(3, 6..) => flags.set("watch-progress-notify-interval", "5s"),
        _ => &mut flags,
    };
    Ok([allowing(architecture(), minor), cluster.command_line(slot, flags)?].concat())
}

/// What goes before an etcd that would refuse this processor.
fn allowing(architecture: &str, minor: Minor) -> Vec<String> {
    let refuses = architecture != "amd64" && minor < Minor(3, 5);
    if refuses { vec!["env".into(), format!("ETCD_UNSUPPORTED_ARCH={architecture}")] } else { Vec::new() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_old_etcd_needs_leave_to_run_on_arm() {
        assert_eq!(allowing("arm64", Minor(3, 4)), ["env", "ETCD_UNSUPPORTED_ARCH=arm64"]);
        assert!(allowing("arm64", Minor(3, 5)).is_empty() && allowing("amd64", Minor(3, 4)).is_empty());
    }
}
