//! The clients of a cluster's etcd members.

mod administration;
mod downgrade;
mod membership;
mod store;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use etcd_client::{Certificate, Client, ConnectOptions, Identity, StatusResponse, TlsOptions};
use parking_lot::Mutex;

use rollproof_agent::wait::within;
use rollproof_core::component::Component;
use rollproof_core::history::{EtcdIdentity, Event, MemberRole, MemberStatus};
use rollproof_core::node::NodeName;

use crate::builds::Builds;
use crate::network::Network;
use crate::node::Nodes;
use crate::pki::{ETCD_USER, Pki, Subject};
use crate::recorder::Recorder;

pub use store::{WatchRequest, WatchStream};

pub const ETCD_DATA: &str = "/var/lib/etcd";
pub const CLIENT_PORT: u16 = 2379;
const PEER_PORT: u16 = 2380;
const STATUS_TIMEOUT: Duration = Duration::from_secs(1);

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

pub(crate) fn member_id(status: &StatusResponse) -> Option<u64> {
    status.header().map(|header| header.member_id())
}

pub struct Etcd {
    pub nodes: Arc<Nodes>,
    pub recorder: Recorder,
    network: Arc<Network>,
    pki: Arc<Pki>,
    builds: Arc<Builds>,
    /// Every node that the scenario is known to have at some time.
    planned: BTreeSet<NodeName>,
    /// The members that an apiserver is given when it starts, with `etcdEndpoints: all`.
    voters: Mutex<BTreeSet<NodeName>>,
    /// The `--initial-cluster` of each member that joined a running cluster.
    joiners: Mutex<BTreeMap<NodeName, String>>,
    /// As each was last recorded.
    identities: Mutex<BTreeMap<NodeName, EtcdIdentity>>,
    store: store::ClientState,
}

impl Etcd {
    pub(crate) fn new(
        nodes: Arc<Nodes>,
        network: Arc<Network>,
        pki: Arc<Pki>,
        builds: Arc<Builds>,
        recorder: Recorder,
        planned: BTreeSet<NodeName>,
    ) -> Self {
        let initial_members = builds.layout().named.into_iter().filter(|node| node.runs(Component::Etcd));
        let (voters, joiners, store) =
            (Mutex::new(initial_members.collect()), Mutex::default(), store::ClientState::default());
        Self { nodes, recorder, network, pki, builds, planned, voters, joiners, identities: Mutex::default(), store }
    }

    /// The node that has, had or would have the address in `url`.
    pub(crate) fn node_at(&self, url: &str) -> Option<NodeName> {
        let host = url.parse::<http::Uri>().ok()?.host()?.to_owned();
        let mut known = self.planned.iter().copied().chain(self.builds.layout().named);
        known.find(|node| self.network.address(*node).to_string() == host || node.to_string() == host)
    }

    pub fn client_url(&self, node: NodeName) -> String {
        format!("https://{}:{CLIENT_PORT}", self.network.address(node))
    }

    pub fn peer_url(&self, node: NodeName) -> String {
        format!("https://{}:{PEER_PORT}", self.network.address(node))
    }

    /// As `--initial-cluster` takes it.
    pub fn initial_cluster(&self, members: impl IntoIterator<Item = NodeName>) -> String {
        let entries = members.into_iter().map(|member| format!("{member}={}", self.peer_url(member)));
        entries.collect::<Vec<_>>().join(",")
    }

    /// A client of this one member, so that it is known who answered.
    pub async fn client(&self, name: NodeName) -> Result<Client> {
        self.nodes.get(name)?.etcd.get_or_try_init(|| self.connect(name, false)).await.cloned()
    }

    /// A client with a connection of its own.
    pub(crate) async fn connect(&self, name: NodeName, needs_leader: bool) -> Result<Client> {
        self.connect_as(ETCD_USER, name, needs_leader).await
    }

    async fn connect_as(&self, user: &str, name: NodeName, needs_leader: bool) -> Result<Client> {
        let pair = self.pki.etcd.issue(&Subject::client(user, None))?;
        let server = self.network.server(name, CLIENT_PORT);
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

    pub async fn status(&self, node: NodeName) -> Result<StatusResponse> {
        let status = within(STATUS_TIMEOUT, self.client(node).await?.status()).await?;
        let [cluster_id, member_id] = [status.header().map(|header| header.cluster_id()), member_id(&status)]
            .map(|id| format!("{:x}", id.unwrap_or_default()));
        let identity = EtcdIdentity { node, cluster_id, member_id, errors: status.errors().to_vec() };
        let earlier = self.identities.lock().insert(node, identity.clone());
        if earlier.as_ref() != Some(&identity) {
            self.recorder.record(Event::EtcdIdentity(identity.into()));
        }
        Ok(status)
    }
}
