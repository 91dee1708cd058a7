//! The observers' access to an external cluster. They have one address, and say what they cannot see from there.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use async_trait::async_trait;
use kube::api::DynamicObject;
use parking_lot::Mutex;
use serde_json::Value;

use rollproof_agent::csr;
use rollproof_agent::net::{Call, Client, Exchange, KeptConnection, Server};
use rollproof_agent::wait::{until, within};
use rollproof_cluster::api::locks::OlderLocks;
use rollproof_cluster::recorder::Recorder;
use rollproof_core::component::Component;
use rollproof_core::history::{Csr, Event, NodeState, Protocol};
use rollproof_core::node::NodeName;
use rollproof_core::text::cause;
use rollproof_scenario::condition::Object;
use rollproof_scenario::invariant::{Check, Invariant, Observation};

use super::informer::{Hidden, Informer};
use super::nodes::WatchedNodes;
use super::{Access, Workspace};
use crate::condition::object::read_with;
use crate::observe::api::read_call;
use crate::observe::prober::call;
use crate::observe::{ApiAccess, Periods, Purpose, Session, TIMEOUT, leases, markers};

/// Slower than on our own clusters, since this one has other work: four reads and four writes a second.
const PERIOD: Duration = Duration::from_millis(500);
const NODES_PERIOD: Duration = Duration::from_secs(1);
const READ_ONLY: &str = "it takes writes, and the run is read-only";

/// Why an invariant cannot be observed, unless it can.
type Obstacle = Option<String>;

/// A refusal is an obstacle. Any other failure is a cluster that does not work, and must not pass for one.
fn unless_forbidden<T>(result: Result<T>, look: impl FnOnce(T) -> Obstacle) -> Result<Obstacle> {
    match result {
        Err(error) if error.is::<Hidden>() => Ok(Some(cause(&error))),
        Err(error) if matches!(error.downcast_ref(), Some(kube::Error::Api(status)) if status.code == 403) => {
            Ok(Some(cause(&error)))
        }
        other => other.map(look),
    }
}

pub struct ExternalApi {
    access: Arc<Access>,
    /// `None` in a read-only run.
    workspace: Option<Arc<Workspace>>,
    recorder: Recorder,
    nodes: Arc<WatchedNodes>,
    csrs: Informer<Csr>,
    /// By the kind of invariant.
    obstacles: Mutex<BTreeMap<&'static str, Obstacle>>,
    earlier_csrs: Mutex<BTreeSet<String>>,
}

#[async_trait]
impl ApiAccess for ExternalApi {
    fn recorder(&self) -> &Recorder {
        &self.recorder
    }

    fn periods(&self) -> Periods {
        Periods { probes: PERIOD, nodes: NODES_PERIOD, reopening: PERIOD, first_watches: TIMEOUT }
    }

    async fn open(&self, quiet: bool) -> Result<Session> {
        let account = self.workspace.as_ref().and_then(|workspace| workspace.account());
        let client = account.unwrap_or_else(|| self.access.user.clone());
        let read = self.choose_read(&client).await?;
        let on_http2 = KeptConnection::new(client.clone(), self.access.server.clone()).send(&read).await;
        on_http2.text().context("the observers need HTTP/2, and the server does not answer on it")?;
        let config_maps = self.workspace.as_ref().map(|workspace| workspace.config_maps.clone());
        Ok(Session { client, read, writes: !quiet && config_maps.is_some(), config_maps })
    }

    /// Invariants of one kind share an answer, unless each names an object of its own.
    async fn obstacle(&self, invariant: &Invariant, session: &Session) -> Result<Obstacle> {
        let kind = invariant.check.name();
        let known = self.obstacles.lock().get(kind).cloned();
        if let Some(obstacle) = known.filter(|_| !matches!(invariant.check, Check::ObjectHolds(_))) {
            return Ok(obstacle);
        }
        let obstacle = self.find_obstacle(invariant, session).await?;
        self.obstacles.lock().insert(kind, obstacle.clone());
        Ok(obstacle)
    }

    fn server(&self, _: NodeName) -> Server {
        self.access.server.clone()
    }

    fn servers(&self, _: Purpose) -> Vec<NodeName> {
        vec![NodeName::Balancer]
    }

    fn to_watch(&self) -> Vec<Option<NodeName>> {
        vec![None]
    }

    fn older_locks(&self, _: Component) -> OlderLocks {
        OlderLocks::AnyIfNoLease
    }

    fn admin_http(&self) -> Client {
        self.access.user.clone()
    }

    fn keeps_admin_connections(&self) -> bool {
        false
    }

    async fn admin(&self, _: NodeName) -> Result<kube::Client> {
        Ok(self.access.admin.clone())
    }

    async fn read_nodes(&self) -> (Vec<String>, Result<BTreeMap<String, NodeState>>) {
        self.nodes.read()
    }

    async fn read_object(&self, object: &Object) -> Result<Option<DynamicObject>> {
        within(TIMEOUT, read_with(object, self.access.admin.clone())).await
    }

    fn watched_csrs(&self) -> Option<Result<Vec<Csr>>> {
        let earlier = self.earlier_csrs.lock();
        Some(self.csrs.objects().map(|all| all.into_values().filter(|csr| !earlier.contains(&csr.name)).collect()))
    }

    async fn had_run_out(&self, client: &Client, exchange: &Exchange) -> bool {
        let had_run_out = self.access.had_run_out(client, exchange).await;
        if had_run_out {
            self.recorder.record_sparingly("credentials", (), |_| Event::CredentialsRanOut {});
        }
        had_run_out
    }
}

impl ExternalApi {
    pub fn new(
        access: Arc<Access>,
        workspace: Option<Arc<Workspace>>,
        nodes: Arc<WatchedNodes>,
        recorder: Recorder,
    ) -> Self {
        let csrs = Informer::new(access.clone(), csr::collection("v1"), csr::read);
        Self { access, workspace, recorder, nodes, csrs, obstacles: Mutex::default(), earlier_csrs: Mutex::default() }
    }

    async fn find_obstacle(&self, invariant: &Invariant, session: &Session) -> Result<Obstacle> {
        let admin = self.access.admin.clone();
        match (&invariant.check, invariant.check.settings().observation(), &session.config_maps) {
            (Check::LeaderElected(_), ..) => {
                unless_forbidden(within(TIMEOUT, leases::read(self, admin, &Default::default())).await, |leases| {
                    let missing = leases.iter().find(|lease| lease.renewed == 0)?;
                    Some(format!("the cluster shows no lease {}", missing.name))
                })
            }
            (Check::No429Storm(_), ..) => self.exemption(session).await,
            (Check::NoLostWrites(_), _, None) | (_, Some(Observation::Markers), None) => Ok(Some(READ_ONLY.to_owned())),
            (_, Some(Observation::Markers), Some(config_maps)) => {
                let call = markers::watch_call(config_maps);
                for protocol in Protocol::ALL {
                    let opened = until(TIMEOUT, || session.client.stream(&self.access.server, protocol, &call)).await;
                    ensure!(opened.is_ok(), "it serves no watch on {protocol}");
                }
                Ok(None)
            }
            (_, Some(Observation::Nodes), _) => unless_forbidden(self.nodes.start().await, |obstacle| obstacle),
            (_, Some(Observation::Csrs(_)), _) => unless_forbidden(self.csrs.start().await, |earlier| {
                *self.earlier_csrs.lock() = earlier.into_keys().collect();
                None
            }),
            (_, Some(Observation::Object(object, _)), _) => unless_forbidden(self.read_object(object).await, |_| None),
            _ => Ok(None),
        }
    }

    /// Something that comes from etcd, and that the observers may read.
    async fn choose_read(&self, client: &Client) -> Result<Call> {
        let candidates = match &self.workspace {
            Some(workspace) => vec![read_call(&workspace.config_maps)],
            None => {
                let root_ca = format!("/api/v1/namespaces/{}/configmaps/kube-root-ca.crt", self.access.namespace);
                [&root_ca, "/api/v1/namespaces/default", "/api/v1/namespaces/default/services/kubernetes"]
                    .map(call)
                    .into()
            }
        };
        let mut refusals = Vec::new();
        for read in candidates {
            match client.once(&self.access.server, &read).await.text() {
                Ok(_) => return Ok(read),
                Err(error) => refusals.push(cause(&error)),
            }
        }
        bail!("the observers can read nothing: {}", refusals.join("; "))
    }

    /// An identity that is exempt from throttling would see no storm.
    async fn exemption(&self, session: &Session) -> Result<Obstacle> {
        let Some(level) = session.client.once(&self.access.server, &session.read).await.priority_level else {
            return Ok(Some("the answers name no priority level, so the observers may be exempt".to_owned()));
        };
        for version in ["v1", "v1beta3", "v1beta2", "v1beta1"] {
            let path = format!("/apis/flowcontrol.apiserver.k8s.io/{version}/prioritylevelconfigurations/exempt");
            match self.access.send(&call(&path)).await {
                answer if answer.has_status(404) => {}
                // An administrator would have been allowed.
                answer if answer.has_status(403) => break,
                answer => {
                    let is_exempt = answer.json::<Value>()?.pointer("/metadata/uid").is_some_and(|uid| *uid == level);
                    return Ok(is_exempt.then(|| "these credentials are exempt from throttling".to_owned()));
                }
            }
        }
        Ok(None)
    }
}
