//! etcd members: how they are run and spoken to, and the driver that runs nothing else.

use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use etcd_client::{Certificate, Client, ConnectOptions, Identity, StatusResponse, TlsOptions};
use futures::future::try_join_all;

use rollproof_agent::protocol::File;
use rollproof_agent::wait::within;
use rollproof_core::component::Component;
use rollproof_core::history::{MemberRole, MemberStatus};
use rollproof_core::node::{NodeName, Slot};
use rollproof_core::value::Flags;
use rollproof_core::version::Minor;

use super::Cluster;
use super::driver::{Driver, Issuers};
use super::pki::{Authority, Subject, pair_files};

pub const PKI: &str = "/etc/kubernetes/pki/etcd";
pub const DATA: &str = "/var/lib/etcd";
pub const CLIENT_PORT: u16 = 2379;
const PEER_PORT: u16 = 2380;
const STATUS_TIMEOUT: Duration = Duration::from_secs(1);

pub struct EtcdOnly;

#[async_trait]
impl Driver for EtcdOnly {
    async fn boot(&self, cluster: &Cluster) -> Result<()> {
        try_join_all(cluster.spec.first_nodes().into_iter().map(|node| cluster.add_node(node))).await?;
        cluster.boot_all(&[Component::Etcd]).await
    }

    fn files(&self, cluster: &Cluster, node: NodeName, issuers: Issuers) -> Result<Vec<File>> {
        files(cluster, node, issuers.etcd)
    }

    fn command(&self, cluster: &Cluster, slot: Slot) -> Result<Vec<String>> {
        command(cluster, slot.node)
    }

    fn certificate_files(&self, _: &Cluster, _: Slot) -> Vec<String> {
        certificate_files()
    }
}

pub fn certificate_files() -> Vec<String> {
    vec![format!("{PKI}/peer.crt"), format!("{PKI}/ca.crt")]
}

pub fn files(cluster: &Cluster, node: NodeName, authority: &Authority) -> Result<Vec<File>> {
    let mut files = vec![File::new(format!("{PKI}/ca.crt"), authority.pair.cert.clone())];
    for role in ["server", "peer"] {
        let subject = Subject::server(node, [cluster.address(node).to_string()]);
        let pair = cluster.issue(authority, Slot::new(node, Component::Etcd), subject)?;
        files.extend(pair_files(&format!("{PKI}/{role}"), &pair));
    }
    Ok(files)
}

pub fn command(cluster: &Cluster, node: NodeName) -> Result<Vec<String>> {
    let slot = Slot::new(node, Component::Etcd);
    let founders = cluster.spec.first_nodes().into_iter().filter(|node| node.runs(Component::Etcd));
    let joined = cluster.joiners.lock().get(&node).cloned();
    let mut flags = Flags::default();
    flags
        .set("name", node)
        .set("data-dir", DATA)
        .set("listen-client-urls", format!("https://0.0.0.0:{CLIENT_PORT}"))
        .set("advertise-client-urls", cluster.etcd_client_url(node))
        .set("listen-peer-urls", cluster.etcd_peer_url(node))
        .set("initial-advertise-peer-urls", cluster.etcd_peer_url(node))
        .set("initial-cluster", joined.clone().unwrap_or_else(|| cluster.initial_cluster(founders)));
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
    match cluster.version(slot)?.minor() {
        Minor(3, 5) => flags.set("experimental-watch-progress-notify-interval", "5s"),
        Minor(3, 6..) => flags.set("watch-progress-notify-interval", "5s"),
        _ => &mut flags,
    };
    cluster.command_line(slot, flags)
}

pub fn member_status(status: &StatusResponse) -> MemberStatus {
    let role = match status.leader() {
        0 => MemberRole::Leaderless,
        leader if Some(leader) == member_id(status) => MemberRole::Leader,
        _ if status.is_learner() => MemberRole::Learner,
        _ => MemberRole::Follower,
    };
    let revision = status.header().map_or(0, |header| header.revision());
    MemberStatus {
        role,
        term: status.raft_term(),
        index: status.raft_index(),
        revision,
        version: status.version().into(),
    }
}

pub(super) fn member_id(status: &StatusResponse) -> Option<u64> {
    status.header().map(|header| header.member_id())
}

impl Cluster {
    pub fn etcd_client_url(&self, node: NodeName) -> String {
        format!("https://{}:{CLIENT_PORT}", self.address(node))
    }

    pub fn etcd_peer_url(&self, node: NodeName) -> String {
        format!("https://{}:{PEER_PORT}", self.address(node))
    }

    /// As `--initial-cluster` takes it.
    pub fn initial_cluster(&self, members: impl IntoIterator<Item = NodeName>) -> String {
        let entries = members.into_iter().map(|member| format!("{member}={}", self.etcd_peer_url(member)));
        entries.collect::<Vec<_>>().join(",")
    }

    /// A client of this one member, so that it is known who answered.
    pub async fn etcd(&self, name: NodeName) -> Result<Client> {
        self.node(name)?.etcd.get_or_try_init(|| self.connect_to_etcd(name, false)).await.cloned()
    }

    /// A client with a connection of its own.
    pub(super) async fn connect_to_etcd(&self, name: NodeName, needs_leader: bool) -> Result<Client> {
        let pair = self.pki.etcd.issue(&Subject::client("rollproof", None))?;
        let server = self.server(name, CLIENT_PORT);
        let tls = TlsOptions::new()
            .domain_name(&server.name)
            .ca_certificate(Certificate::from_pem(&self.pki.etcd.pair.cert))
            .identity(Identity::from_pem(pair.cert, pair.key));
        // The pings notice a member that has vanished. etcd hangs up on pings more frequent than every 5 s.
        let options = ConnectOptions::new()
            .with_tls(tls)
            .with_require_leader(needs_leader)
            .with_connect_timeout(STATUS_TIMEOUT)
            .with_keep_alive(Duration::from_secs(6), Duration::from_secs(3))
            .with_keep_alive_while_idle(false);
        Ok(Client::connect([server.origin()], Some(options)).await?)
    }

    pub async fn etcd_status(&self, node: NodeName) -> Result<StatusResponse> {
        within(STATUS_TIMEOUT, self.etcd(node).await?.status()).await
    }
}
