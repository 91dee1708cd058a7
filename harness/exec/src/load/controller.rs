//! One operator: it campaigns for a lease as client-go does, reconciles while it leads, and restarts if it loses.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use http::Method;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep, timeout};

use rollproof_agent::net::{Call, Client, Exchange, KeptConnection};
use rollproof_cluster::api::named;
use rollproof_cluster::cluster::Cluster;
use rollproof_core::history::{Connection, Event, Outcome, Request};
use rollproof_core::node::NodeName;
use rollproof_scenario::load::Controllers;

use super::NAMESPACE;

/// client-go's.
const MOST_RETRIES: usize = 10;
const JITTER: f64 = 1.2;
const RESTART: Duration = Duration::from_secs(1);
const RECONCILE_TIMEOUT: Duration = Duration::from_secs(30);

pub async fn run(cluster: Arc<Cluster>, client: Client, settings: Controllers, name: String) {
    let to = settings.via.map_or(NodeName::Balancer, |node| *node);
    // Or all would renew in the same instant for ever.
    sleep(settings.retry_period.0.mul_f64(rand::random())).await;
    loop {
        let connection = KeptConnection::new(client.clone(), cluster.network.api(to));
        let identity = format!("{name}_{:08x}", rand::random::<u32>());
        Process { cluster: &cluster, settings: &settings, name: &name, to, connection, identity }.live().await;
        sleep(RESTART).await;
    }
}

/// One life of an operator, on one connection.
struct Process<'a> {
    cluster: &'a Cluster,
    settings: &'a Controllers,
    name: &'a str,
    to: NodeName,
    connection: KeptConnection,
    identity: String,
}

/// The lease as it was last seen to change, and when that was.
type Seen = Option<(Lease, Instant)>;

impl Process<'_> {
    async fn live(&self) {
        let (retry, mut seen) = (self.settings.retry_period.0, None);
        while self.claim(&mut seen).await.is_err() {
            sleep(retry.mul_f64(1.0 + JITTER * rand::random::<f64>())).await;
        }
        let renew = async {
            loop {
                sleep(retry).await;
                let attempts = async {
                    while self.claim(&mut seen).await.is_err() {
                        sleep(retry).await;
                    }
                };
                if timeout(self.settings.renew_deadline.0, attempts).await.is_err() {
                    return;
                }
            }
        };
        let work = async {
            loop {
                let _ = self.reconcile().await;
                sleep(self.settings.reconcile_every.0).await;
            }
        };
        tokio::select! { () = renew => {}, () = work => {} }
    }

    /// Takes or renews the lease.
    async fn claim(&self, seen: &mut Seen) -> Result<()> {
        let (path, limit) =
            (format!("/apis/coordination.k8s.io/v1/namespaces/{NAMESPACE}/leases"), self.settings.renew_deadline.0 / 2);
        let is_mine = |lease: &Lease| holder(lease) == self.identity;
        // A leader writes without reading first, and reads only if that fails.
        let mut current = seen.as_ref().map(|(lease, _)| lease.clone()).filter(is_mine);
        if current.is_some() {
            *seen = None;
        } else {
            current = self.read(&path, limit).await?;
        }
        if let Some(lease) = current.as_ref().filter(|lease| !is_mine(lease) && !holder(lease).is_empty()) {
            let unchanged = seen.take().filter(|(before, _)| before.spec == lease.spec);
            let (_, since) = seen.insert(unchanged.unwrap_or_else(|| (lease.clone(), Instant::now())));
            ensure!(since.elapsed() > self.settings.lease_duration.0, "another holds it");
        }
        let spec = LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: self.settings.lease_duration.0.as_secs().try_into().ok(),
            renew_time: Some(MicroTime(Timestamp::now())),
            ..Default::default()
        };
        let lease = Lease {
            metadata: current.as_ref().map_or_else(|| named(self.name), |lease| lease.metadata.clone()),
            spec: Some(spec),
        };
        *seen = Some((self.write(&path, current.is_some(), &lease, limit).await.json()?, Instant::now()));
        Ok(())
    }

    async fn reconcile(&self) -> Result<()> {
        let path = format!("/api/v1/namespaces/{NAMESPACE}/configmaps");
        let current: Option<ConfigMap> = self.read(&path, RECONCILE_TIMEOUT).await?;
        let exists = current.is_some();
        let mut object = current.unwrap_or_else(|| ConfigMap { metadata: named(self.name), ..Default::default() });
        object.data = Some([("reconciled".to_owned(), Timestamp::now().to_string())].into());
        self.write(&path, exists, &object, RECONCILE_TIMEOUT).await.text().map(drop)
    }

    async fn read<T: DeserializeOwned>(&self, collection: &str, limit: Duration) -> Result<Option<T>> {
        let answer = self.send(call(&format!("{collection}/{}", self.name), limit)).await;
        if answer.has_status(404) { Ok(None) } else { answer.json() }
    }

    async fn write(
        &self,
        collection: &str,
        exists: bool,
        object: &(impl Serialize + Sync),
        limit: Duration,
    ) -> Exchange {
        let (method, path) = if exists {
            (Method::PUT, format!("{collection}/{}", self.name))
        } else {
            (Method::POST, collection.to_owned())
        };
        self.send(call(&path, limit).with_object(method, object)).await
    }

    /// Honours `Retry-After`, for as long as the call's time lasts. Each attempt is recorded.
    async fn send(&self, call: Call) -> Exchange {
        let (began, mut retries) = (Instant::now(), 0..MOST_RETRIES);
        loop {
            let (sent, timeout) = (self.cluster.recorder.now(), call.timeout.saturating_sub(began.elapsed()));
            let exchange = self.connection.send(&Call { timeout, ..call.clone() }).await;
            let served_by = exchange.peer.as_ref().map(|peer| self.cluster.pki.apiserver_of(peer).unwrap_or(self.to));
            // These two are part of a controller's ordinary work.
            if !exchange.has_status(404) && !exchange.has_status(409) {
                self.cluster.recorder.record_error_body(served_by.unwrap_or(self.to), &exchange);
            }
            self.cluster.recorder.record(Event::Request(Request {
                sent,
                to: self.to,
                connection: Connection::Kept,
                write: None,
                served_by,
                resent: exchange.resent,
                load: true,
                outcome: exchange.outcome.clone(),
            }));
            let wait = exchange.retry_after.filter(|_| matches!(exchange.outcome, Outcome::Status(429 | 500..)));
            match wait.filter(|wait| began.elapsed() + *wait < call.timeout && retries.next().is_some()) {
                Some(wait) => sleep(wait).await,
                None => return exchange,
            }
        }
    }
}

fn holder(lease: &Lease) -> &str {
    lease.spec.as_ref().and_then(|spec| spec.holder_identity.as_deref()).unwrap_or_default()
}

fn call(path: &str, limit: Duration) -> Call {
    Call::get(format!("{path}?timeout={}ms", limit.as_millis()), limit)
}
