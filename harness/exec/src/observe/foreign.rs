//! The observers of somebody else's cluster. They have its one address, and say what they cannot see from there.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::sleep;

use rollproof_agent::csr;
use rollproof_agent::net::{Call, Client, Kept};
use rollproof_agent::wait::{until, within};
use rollproof_cluster::api::{ensure as create, named};
use rollproof_cluster::recorder::Recorder;
use rollproof_core::history::{Audit, Csrs, Event, Marker, Nodes, Protocol};
use rollproof_core::node::NodeName;
use rollproof_core::text::cause;
use rollproof_scenario::condition::Object;
use rollproof_scenario::invariant::{Check, Invariant, Observation};

use super::api::{READ_OBJECT, list_writes, read_call};
use super::errand::get;
use super::prober::{Bench, call};
use super::{AUDIT_TIMEOUT, TIMEOUT, Tasks, csrs, leases, markers, pressure, watches};
use crate::condition::object::read_with;
use crate::external::{Access, Workspace};

/// Slower than on our own clusters, since this one has other work: four reads and four writes a second.
const PERIOD: Duration = Duration::from_millis(500);
const NODES_PERIOD: Duration = Duration::from_secs(1);
const ENDPOINT: NodeName = NodeName::Balancer;
const READ_ONLY: &str = "it takes writes, and the run is read-only";

pub struct ForeignObservers {
    access: Arc<Access>,
    recorder: Recorder,
    namespace: Option<String>,
    /// An ordinary service account's, where there is one.
    client: Client,
    tasks: Tasks,
    /// The invariants that judge CSRs, and whether a node has made one.
    of_csrs: Vec<String>,
    saw_csr: Arc<AtomicBool>,
}

/// Why an invariant cannot be observed, unless it can.
type Obstacle = Option<String>;

/// A refusal is an obstacle. Any other failure is a cluster that does not work, and must not pass for one.
fn unless_forbidden<T>(result: Result<T>, look: impl FnOnce(T) -> Obstacle) -> Result<Obstacle> {
    match result {
        Err(error) if matches!(error.downcast_ref(), Some(kube::Error::Api(status)) if status.code == 403) => {
            Ok(Some(cause(&error)))
        }
        other => other.map(look),
    }
}

impl ForeignObservers {
    pub async fn start(
        access: Arc<Access>,
        workspace: Option<&Workspace>,
        invariants: impl Iterator<Item = &Invariant>,
        recorder: Recorder,
    ) -> Result<Self> {
        let client = workspace.and_then(|own| own.account.clone()).unwrap_or_else(|| access.user.clone());
        let namespace = workspace.map(|own| own.namespace.clone());
        let (tasks, of_csrs, saw_csr) = Default::default();
        let mut this = Self { access, recorder, namespace, client, tasks, of_csrs, saw_csr };
        let (read, mut started) = (this.choose_read().await?, Vec::<(&Check, Obstacle)>::new());
        let on_http2 = Kept::new(this.client.clone(), this.access.server.clone()).send(&read).await;
        on_http2.text().context("the observers need HTTP/2, and the server does not answer on it")?;
        for invariant in invariants {
            let is_alike =
                |(check, _): &&(&Check, _)| check.name() == invariant.check.name() && check.name() != "object";
            let obstacle = match started.iter().find(is_alike) {
                Some((_, obstacle)) => obstacle.clone(),
                None => this
                    .observe(invariant, &read)
                    .await
                    .with_context(|| format!("cannot observe {}", invariant.name()))?,
            };
            match obstacle.clone() {
                Some(why) => this.recorder.record(Event::Unobservable { invariant: invariant.name().to_owned(), why }),
                None if matches!(invariant.check, Check::CsrApproved(_)) => {
                    this.of_csrs.push(invariant.name().to_owned())
                }
                None => {}
            }
            started.push((&invariant.check, obstacle));
        }
        let (recorder, client, namespace) = (this.recorder.clone(), this.client.clone(), this.namespace.clone());
        let bench = Bench { recorder, client, read, namespace, identify: Arc::new(|_| None), next_write: 0.into() };
        let probers = Arc::new(bench).probers(ENDPOINT, &this.access.server);
        this.tasks.spawn_loop(pressure::record(this.recorder.clone(), None));
        this.tasks.every(PERIOD, move || probers.iter().map(|prober| prober.clone().probe()).collect());
        Ok(this)
    }

    /// Something that comes from etcd, and that the observers may read.
    async fn choose_read(&self) -> Result<Call> {
        let candidates = match &self.namespace {
            Some(namespace) => {
                let object = ConfigMap { metadata: named(READ_OBJECT), ..Default::default() };
                within(TIMEOUT, create(&Api::namespaced(self.access.admin.clone(), namespace), object)).await?;
                vec![read_call(namespace)]
            }
            None => {
                let own = format!("/api/v1/namespaces/{}/configmaps/kube-root-ca.crt", self.access.namespace);
                [&own, "/api/v1/namespaces/default", "/api/v1/namespaces/default/services/kubernetes"].map(call).into()
            }
        };
        let mut refusals = Vec::new();
        for read in candidates {
            match self.client.once(&self.access.server, &read).await.text() {
                Ok(_) => return Ok(read),
                Err(error) => refusals.push(cause(&error)),
            }
        }
        bail!("the observers can read nothing: {}", refusals.join("; "))
    }

    async fn observe(&self, invariant: &Invariant, read: &Call) -> Result<Obstacle> {
        match (&invariant.check, invariant.check.settings().observation(), &self.namespace) {
            (Check::LeaderElected(_), ..) => self.watch_leases().await,
            (Check::No429Storm(_), ..) => self.exemption(read).await,
            (Check::NoLostWrites(_), _, None) | (_, Some(Observation::Markers), None) => Ok(Some(READ_ONLY.to_owned())),
            (_, Some(Observation::Markers), Some(namespace)) => self.watch_markers(namespace).await.map(|()| None),
            (_, Some(Observation::Nodes), _) => self.watch_nodes().await,
            (_, Some(Observation::Csrs(_)), _) => self.watch_csrs().await,
            (_, Some(Observation::Object(object, every)), _) => {
                self.watch_object(object, every.0, invariant.name()).await
            }
            _ => Ok(None),
        }
    }

    /// An identity that is exempt from throttling would see no storm.
    async fn exemption(&self, read: &Call) -> Result<Obstacle> {
        let Some(level) = self.client.once(&self.access.server, read).await.priority_level else {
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

    async fn watch_leases(&self) -> Result<Obstacle> {
        let admin = self.access.admin.clone();
        let first = within(TIMEOUT, leases::read(admin.clone(), &Default::default())).await;
        let obstacle = unless_forbidden(first, |leases| {
            leases
                .iter()
                .find(|lease| lease.renewed == 0)
                .map(|lease| format!("the cluster shows no lease {}", lease.name))
        })?;
        if obstacle.is_none() {
            let client = move |_| std::future::ready(Ok(admin.clone()));
            self.tasks.spawn_loop(leases::poll(self.recorder.clone(), Default::default(), client));
        }
        Ok(obstacle)
    }

    async fn watch_nodes(&self) -> Result<Obstacle> {
        let (admin, recorder) = (self.access.admin.clone(), self.recorder.clone());
        let first = within(TIMEOUT, watches::node_states(admin.clone())).await;
        let obstacle = unless_forbidden(first, |nodes| nodes.is_empty().then(|| "the cluster has no Node".to_owned()))?;
        let known = Arc::new(Mutex::new(Vec::new()));
        let look = move || {
            let (admin, recorder, known) = (admin.clone(), recorder.clone(), known.clone());
            vec![async move {
                let (sent, answer) = (recorder.now(), within(TIMEOUT, watches::node_states(admin)).await);
                answer.iter().for_each(|nodes| *known.lock() = nodes.keys().cloned().collect());
                recorder.record(Event::Nodes(Nodes { sent, expected: known.lock().clone(), answer: answer.into() }));
            }]
        };
        if obstacle.is_none() {
            self.tasks.every(NODES_PERIOD, look);
        }
        Ok(obstacle)
    }

    async fn watch_object(&self, object: &Object, every: Duration, name: &str) -> Result<Obstacle> {
        let obstacle =
            unless_forbidden(within(TIMEOUT, read_with(&object, self.access.admin.clone())).await, |_| None)?;
        let shared = (self.recorder.clone(), self.access.admin.clone(), object.clone(), name.to_owned());
        let look = async |(recorder, admin, object, name): (Recorder, kube::Client, Object, String)| {
            watches::read_object(&recorder, &object, &name, within(TIMEOUT, read_with(&object, admin))).await;
        };
        if obstacle.is_none() {
            self.tasks.every(every, move || vec![look(shared.clone())]);
        }
        Ok(obstacle)
    }

    /// With no probe: a CSR is no part of a namespace.
    async fn watch_csrs(&self) -> Result<Obstacle> {
        let (access, recorder, saw_csr) = (self.access.clone(), self.recorder.clone(), self.saw_csr.clone());
        let list = get(csr::collection("v1"));
        let first = access.send(&Call { timeout: TIMEOUT, ..list.clone() }).await;
        if first.has_status(403) || first.has_status(404) {
            return Ok(first.text().err().as_ref().map(cause));
        }
        // Those from before the run are no doing of the upgrade's.
        let mut spent: BTreeSet<_> = csrs::of_nodes(first)?.into_iter().map(|csr| csr.name).collect();
        self.tasks.spawn_loop(async move {
            loop {
                let (sent, mut answer) = (recorder.now(), csrs::of_nodes(access.send(&list).await));
                if let Ok(csrs) = &mut answer {
                    csrs.retain(|csr| !spent.contains(&csr.name));
                    spent.extend(csrs.iter().filter(|csr| csr.state.is_final()).map(|csr| csr.name.clone()));
                    saw_csr.fetch_or(!csrs.is_empty(), Ordering::Relaxed);
                }
                recorder.record(Event::Csrs(Csrs { sent, answer: answer.into(), awaited: Vec::new() }));
                sleep(csrs::LIST_PAUSE).await;
            }
        });
        Ok(None)
    }

    /// One watch on each protocol, on whichever apiserver it lands.
    async fn watch_markers(&self, namespace: &str) -> Result<()> {
        let (access, recorder, own) = (self.access.clone(), self.recorder.clone(), namespace.to_owned());
        self.tasks.spawn_loop(async move {
            for number in 1.. {
                let sent = recorder.now();
                let answer = access.send(&markers::write_call(&own, number)).await.text();
                recorder.record(Event::Marker(Marker { sent, answer: answer.map(|_| number).into() }));
                sleep(markers::MARKER_PAUSE).await;
            }
        });
        let ids = Arc::new(AtomicU64::new(1));
        for protocol in Protocol::ALL {
            let (client, server, call) =
                (self.client.clone(), self.access.server.clone(), markers::watch_call(namespace));
            let (recorder, ids) = (self.recorder.clone(), ids.clone());
            let mut opened = until(TIMEOUT, || client.stream(&server, protocol, &call)).await;
            ensure!(opened.is_ok(), "it serves no watch on {protocol}");
            self.tasks.spawn_loop(async move {
                loop {
                    if let Ok(stream) = opened {
                        markers::follow(&recorder, ids.fetch_add(1, Ordering::Relaxed), protocol, None, stream).await;
                    }
                    sleep(PERIOD).await;
                    opened = client.stream(&server, protocol, &call).await;
                }
            });
        }
        Ok(())
    }

    pub fn steps_are_done(&self) {
        for invariant in self.of_csrs.iter().filter(|_| !self.saw_csr.load(Ordering::Relaxed)) {
            let why = "no node was seen to ask for a certificate".to_owned();
            self.recorder.record(Event::Unobservable { invariant: invariant.clone(), why });
        }
    }

    /// Waits for the answers that are still due, then reads every write back.
    pub async fn finish(self) {
        self.tasks.wind_up().await;
        let Some(namespace) = &self.namespace else { return };
        let (sent, read_back) =
            (self.recorder.now(), || list_writes(Api::namespaced(self.access.admin.clone(), namespace)));
        let answer = until(AUDIT_TIMEOUT, read_back).await.into();
        self.recorder.record(Event::Audit(Audit { sent, node: ENDPOINT, answer }));
    }
}

impl Drop for ForeignObservers {
    fn drop(&mut self) {
        self.tasks.abort.cancel();
    }
}
