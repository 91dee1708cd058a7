//! How the observers reach the API: with rollproof's own credentials, or with a user's kubeconfig.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use kube::api::DynamicObject;

use rollproof_agent::net::{Call, Client, Exchange, Server};
use rollproof_cluster::api::locks::OlderLocks;
use rollproof_cluster::cluster::Cluster;
use rollproof_cluster::recorder::Recorder;
use rollproof_core::component::Component;
use rollproof_core::history::{Csr, NodeState};
use rollproof_core::node::NodeName;
use rollproof_scenario::condition::Object;
use rollproof_scenario::invariant::Invariant;

use super::ConfigMaps;

/// Addresses and credentials, which an external cluster has too.
#[async_trait]
pub trait ApiAccess: Send + Sync {
    fn recorder(&self) -> &Recorder;

    fn older_locks(&self, component: Component) -> OlderLocks;

    fn periods(&self) -> Periods;

    /// Returns once the cluster serves the observers. A `quiet` run writes nothing.
    async fn open(&self, quiet: bool) -> Result<Session>;

    /// Why `invariant` cannot be observed here, unless it can. An error is a cluster that does not work.
    async fn obstacle(&self, _: &Invariant, _: &Session) -> Result<Option<String>> {
        Ok(None)
    }

    /// [`NodeName::Balancer`] is the address that clients use, whatever is behind it.
    fn server(&self, name: NodeName) -> Server;

    /// The servers that can be asked one by one for this purpose.
    fn servers(&self, purpose: Purpose) -> Vec<NodeName>;

    /// Which apiserver has this certificate, if that can be told.
    fn apiserver_of(&self, _certificate: &[u8]) -> Option<NodeName> {
        None
    }

    /// The apiservers that should each have a watch. `None` is whichever one a connection lands on.
    fn to_watch(&self) -> Vec<Option<NodeName>>;

    /// The administrator's credentials, for single requests.
    fn admin_http(&self) -> Client;

    /// Whether a connection stays with one apiserver. Behind one address it must not: an apiserver that keeps refusing
    /// would blind the observer.
    fn keeps_admin_connections(&self) -> bool;

    async fn admin(&self, server: NodeName) -> Result<kube::Client>;

    /// The names of the Nodes that there should be, and what the API says of all.
    async fn read_nodes(&self) -> (Vec<String>, Result<BTreeMap<String, NodeState>>);

    async fn read_object(&self, object: &Object) -> Result<Option<DynamicObject>>;

    /// The nodes' CSRs since the run began, where a watch follows them. Otherwise they are listed.
    fn watched_csrs(&self) -> Option<Result<Vec<Csr>>> {
        None
    }

    /// Whether `exchange` failed because the credentials of `client` had run out. That says nothing of the cluster.
    async fn had_run_out(&self, _client: &Client, _exchange: &Exchange) -> bool {
        false
    }
}

#[derive(Clone, Copy)]
pub struct Periods {
    /// Of a read and a write, each on a new and on a kept connection, to each server.
    pub probes: Duration,
    pub nodes: Duration,
    /// Before a watch is opened again.
    pub reopening: Duration,
    /// How long the first watches may take to open.
    pub first_watches: Duration,
}

#[derive(Clone, Copy)]
pub enum Purpose {
    /// Those that are due in this round.
    Probes {
        round: u64,
    },
    /// All that are probed in some round.
    AllProbes,
    Leases,
    Admin,
}

/// What the observers work with, as an ordinary client of the cluster.
#[derive(Clone)]
pub struct Session {
    /// A service account's, where there is one: an administrator is exempt from throttling and would see no 429.
    pub client: Client,
    /// Something that comes from etcd.
    pub read: Call,
    /// `None` in a read-only run.
    pub config_maps: Option<ConfigMaps>,
    pub writes: bool,
}

/// What the observers of a run are given.
#[derive(Clone)]
pub struct Observed {
    pub recorder: Recorder,
    /// `None` without Kubernetes.
    pub api: Option<Arc<dyn ApiAccess>>,
    /// `None` for an external cluster.
    pub cluster: Option<Arc<Cluster>>,
}

impl Observed {
    pub fn of_cluster(cluster: &Arc<Cluster>) -> Self {
        let api = cluster.spec.driver.has_kubernetes().then(|| cluster.clone() as Arc<dyn ApiAccess>);
        Self { recorder: cluster.recorder.clone(), api, cluster: Some(cluster.clone()) }
    }

    pub fn of_api(api: Arc<dyn ApiAccess>) -> Self {
        Self { recorder: api.recorder().clone(), api: Some(api), cluster: None }
    }
}
