//! Reads and writes, on new and on kept connections, through the balancer and to each apiserver.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};
use http::Method;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use kube::api::ListParams;

use super::{AUDIT_TIMEOUT, TIMEOUT, Tasks, ranges};
use crate::cluster::{Cluster, Reach, ensure, named};
use crate::component::Component;
use crate::history::{Answer, Audit, Connection, Event, Request};
use crate::net::{Call, Client, Kept};
use crate::node::NodeName;
use crate::wait::until;

pub const NAMESPACE: &str = "rollproof";
const READ_OBJECT: &str = "probe";
/// With two kinds of connection, that is ten reads and ten writes a second to each target.
const PERIOD: Duration = Duration::from_millis(200);

pub struct Probes {
    cluster: Arc<Cluster>,
    pub client: Client,
    next_write: AtomicU64,
}

/// One of a target's four clients.
struct Prober {
    to: NodeName,
    server: SocketAddr,
    writes: bool,
    kept: Option<Kept>,
}

impl Probes {
    /// They use an ordinary service account: an administrator is exempt from throttling and would see no 429.
    pub async fn prepare(cluster: &Arc<Cluster>) -> Result<Self> {
        let limit = cluster.spec.start_timeout.0;
        let prepare = async {
            let account = until(limit, || {
                cluster.service_account(NAMESPACE, "observer", &[("", "configmaps")], Reach::Namespace)
            })
            .await?;
            let create = |admin| async {
                ensure(
                    &Api::namespaced(admin, NAMESPACE),
                    ConfigMap { metadata: named(READ_OBJECT), ..Default::default() },
                )
                .await
            };
            until(limit, || cluster.through_any_apiserver(TIMEOUT, create)).await?;
            let (client, read) = (cluster.pki.client(&account)?, read_call());
            for target in targets(cluster) {
                until(limit, || async { client.once(cluster.api_address(target), &read).await.text() })
                    .await
                    .context(target)?;
            }
            anyhow::Ok(client)
        };
        let client = prepare.await.context("the cluster did not come up: it does not serve a service account")?;
        Ok(Self { cluster: cluster.clone(), client, next_write: AtomicU64::new(0) })
    }

    pub fn start(self, tasks: &Tasks) {
        let probes = Arc::new(self);
        let mut probers: HashMap<NodeName, Vec<Arc<Prober>>> = HashMap::new();
        tasks.every(PERIOD, move || {
            let targets = targets(&probes.cluster);
            probers.retain(|target, _| targets.contains(target));
            for target in targets {
                probers.entry(target).or_insert_with(|| probes.probers_of(target));
            }
            probers.values().flatten().map(|prober| probes.clone().probe(prober.clone())).collect()
        });
    }

    fn probers_of(&self, to: NodeName) -> Vec<Arc<Prober>> {
        let server = self.cluster.api_address(to);
        let prober = |(writes, keeps): (bool, bool)| {
            Arc::new(Prober { to, server, writes, kept: keeps.then(|| Kept::new(self.client.clone(), server)) })
        };
        [(false, false), (false, true), (true, false), (true, true)].map(prober).into()
    }

    async fn probe(self: Arc<Self>, prober: Arc<Prober>) {
        let write = prober.writes.then(|| self.next_write.fetch_add(1, Ordering::Relaxed));
        let call = write.map_or_else(read_call, write_call);
        let sent = self.cluster.recorder.now();
        let (connection, exchange) = match &prober.kept {
            Some(kept) => (Connection::Kept, kept.send(&call).await),
            None => (Connection::New, self.client.once(prober.server, &call).await),
        };
        self.cluster.recorder.record(Event::Request(Request {
            sent,
            to: prober.to,
            connection,
            write,
            served_by: exchange.peer.and_then(|peer| self.cluster.pki.apiserver_of(&peer)),
            resent: exchange.resent,
            load: false,
            outcome: exchange.outcome,
        }));
    }
}

fn targets(cluster: &Cluster) -> Vec<NodeName> {
    // One that is yet to join has no apiserver to ask.
    let has_run = |node: &NodeName| cluster.node(*node).is_ok_and(|node| node.process(Component::Apiserver).starts > 0);
    cluster.nodes_with(Component::Apiserver).into_iter().filter(has_run).chain([NodeName::Balancer]).collect()
}

/// As client-go does, the server is told how long we wait. It then sheds a queued request with 429 while we listen.
fn call(object: &str) -> Call {
    Call::get(format!("/api/v1/namespaces/{NAMESPACE}/configmaps{object}?timeout={}s", TIMEOUT.as_secs()), TIMEOUT)
}

/// With no resource version, a read goes to etcd and not to a cache.
fn read_call() -> Call {
    call(&format!("/{READ_OBJECT}"))
}

fn write_call(number: u64) -> Call {
    let object = ConfigMap { metadata: named(&format!("write-{number}")), ..Default::default() };
    call("").with_object(Method::POST, &object)
}

/// A write that leaves nothing new behind.
pub fn touch_call() -> Call {
    let patch = serde_json::json!({"data": {"touched": rand::random::<u32>().to_string()}});
    read_call()
        .with_object(Method::PATCH, &patch)
        .with_header(http::header::CONTENT_TYPE, "application/merge-patch+json")
}

pub async fn audit(cluster: &Cluster) {
    let sent = cluster.recorder.now();
    let read_back = |node| async move {
        until(AUDIT_TIMEOUT, || async { list_writes(Api::namespaced(cluster.admin(node).await?, NAMESPACE)).await })
            .await
    };
    // An apiserver whose member has been removed has no data of its own.
    let mut servers = cluster.nodes_running(Component::Apiserver);
    servers.retain(|node| cluster.voters().contains(node));
    let audits = servers.into_iter().map(|node| async move {
        let answer = Answer::from(read_back(node).await);
        cluster.recorder.record(Event::Audit(Audit { sent, node, answer }));
    });
    futures::future::join_all(audits).await;
}

async fn list_writes(objects: Api<ConfigMap>) -> Result<Vec<(u64, u64)>> {
    let (mut numbers, mut page) = (Vec::new(), ListParams::default().limit(5000));
    loop {
        let list = objects.list_metadata(&page).await?;
        let number = |name: &str| name.strip_prefix("write-")?.parse::<u64>().ok();
        numbers.extend(list.items.iter().filter_map(|object| number(object.metadata.name.as_deref()?)));
        match list.metadata.continue_.filter(|token| !token.is_empty()) {
            Some(token) => page = page.continue_token(&token),
            None => return Ok(ranges(numbers)),
        }
    }
}
