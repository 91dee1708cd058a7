//! Follows every node's CSR, and makes a steady stream of them as a joining kubelet would.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Result, bail};
use http::Method;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;

use rollproof_agent::csr;
use rollproof_agent::net::{Call, Exchange};
use rollproof_cluster::cluster::Cluster;
use rollproof_cluster::pki::Subject;
use rollproof_core::component::Component;
use rollproof_core::history::{Csr, CsrKind, Csrs, Event};
use rollproof_core::node::NodeName;

use super::access::ApiAccess;
use super::admin_client::{AdminClient, get};
use super::{TIMEOUT, Tasks};

const LIST_PAUSE: Duration = Duration::from_millis(500);
const PROBE_PAUSE: Duration = Duration::from_secs(2);
/// More pending ones would say nothing new, and make each listing longer.
const MOST_WAITING: usize = 10;

/// Probes are made only in a `cluster` of rollproof's own: a CSR is no part of a namespace. `has_seen` is set once
/// there has been a CSR to judge.
pub fn start(
    access: &Arc<dyn ApiAccess>,
    cluster: Option<Arc<Cluster>>,
    kinds: BTreeSet<CsrKind>,
    has_seen: Arc<AtomicBool>,
    tasks: &Tasks,
) {
    let waiting = Arc::<Mutex<Vec<CsrKind>>>::default();
    let lister = Lister {
        admin: AdminClient::new(access.clone()),
        cluster: cluster.clone(),
        has_seen,
        versions: csr::VERSIONS,
        finished: BTreeSet::new(),
        asked: BTreeSet::new(),
    };
    tasks.spawn_loop(lister.run(waiting.clone()));
    let Some(cluster) = cluster else { return };
    tasks.spawn_loop(async move {
        while cluster.admin.allow_tls_bootstrap().await.is_err() {
            cluster.recorder.sleep(LIST_PAUSE).await;
        }
        for number in 1_u64.. {
            for kind in kinds
                .iter()
                .filter(|kind| waiting.lock().iter().filter(|pending| pending == kind).count() < MOST_WAITING)
            {
                if let Err(error) = probe(&cluster, &format!("probe-{kind}-{number}"), *kind).await {
                    tracing::debug!("cannot make a {kind} CSR: {error:#}");
                }
            }
            cluster.recorder.sleep(PROBE_PAUSE).await;
        }
    });
}

async fn probe(cluster: &Cluster, name: &str, kind: CsrKind) -> Result<()> {
    let node = Subject::client(&format!("system:node:{}", Csr::PROBE), Some("system:nodes"));
    let client = cluster.pki.client(&match kind {
        CsrKind::Client => cluster.admin.bootstrap_token(),
        CsrKind::Serving => cluster.pki.kubernetes.issue(&node)?.credentials(),
    })?;
    let object = csr::write(name, Csr::PROBE, kind)?;
    for version in csr::VERSIONS {
        let call = Call::get(csr::collection(version), TIMEOUT).with_object(Method::POST, &object);
        let answer = client.once(&cluster.network.api(NodeName::Balancer), &call).await;
        if !answer.has_status(404) {
            return answer.text().map(drop);
        }
    }
    bail!("the cluster serves no CSRs")
}

struct Lister {
    admin: AdminClient,
    cluster: Option<Arc<Cluster>>,
    has_seen: Arc<AtomicBool>,
    /// The one that worked last comes first.
    versions: [&'static str; 2],
    finished: BTreeSet<String>,
    asked: BTreeSet<(String, CsrKind)>,
}

#[derive(Deserialize)]
struct Listing {
    items: Vec<Value>,
}

fn of_nodes(listing: Exchange) -> Result<Vec<Csr>> {
    Ok(listing.json::<Listing>()?.items.iter().filter_map(csr::read).collect())
}

impl Lister {
    async fn run(mut self, waiting: Arc<Mutex<Vec<CsrKind>>>) {
        let recorder = self.admin.access.recorder().clone();
        loop {
            let sent = recorder.now();
            let mut answer = match self.admin.access.watched_csrs() {
                Some(watched) => watched,
                None => self.list().await,
            };
            let mut spent = None;
            if let Ok(csrs) = &mut answer {
                self.has_seen.fetch_or(!csrs.is_empty(), Ordering::Relaxed);
                let probes = csrs.iter().filter(|csr| csr.node == Csr::PROBE && self.cluster.is_some());
                let (done, open): (Vec<_>, Vec<_>) = probes.partition(|csr| csr.state.is_final());
                *waiting.lock() = open.iter().map(|csr| csr.kind).collect();
                spent = done.first().map(|csr| format!("{}/{}", csr::collection(self.versions[0]), csr.name));
                self.asked.extend(csrs.iter().map(|csr| (csr.node.clone(), csr.kind)));
                csrs.retain(|csr| !csr.state.is_final() || self.finished.insert(csr.name.clone()));
            }
            recorder.record(Event::Csrs(Csrs { sent, answer: answer.into(), awaited: self.awaited() }));
            if let Some(path) = spent {
                let _ = self.admin.delete(&path).await;
            }
            recorder.sleep(LIST_PAUSE).await;
        }
    }

    async fn list(&mut self) -> Result<Vec<Csr>> {
        let mut answer = self.admin.send(&get(csr::collection(self.versions[0]))).await?;
        if answer.has_status(404) {
            self.versions.reverse();
            answer = self.admin.send(&get(csr::collection(self.versions[0]))).await?;
        }
        of_nodes(answer)
    }

    fn awaited(&self) -> Vec<(NodeName, CsrKind)> {
        let Some(cluster) = &self.cluster else { return Vec::new() };
        let is_started = |node: &NodeName| {
            node.runs(Component::Kubelet)
                && cluster.nodes.live(*node).is_some_and(|node| node.is_started(Component::Kubelet))
        };
        let kinds = cluster.spec.kubelet_certificates.requested();
        let all = cluster
            .nodes
            .names()
            .into_iter()
            .filter(is_started)
            .flat_map(|node| kinds.iter().map(move |kind| (node, *kind)));
        all.filter(|(node, kind)| !self.asked.contains(&(node.to_string(), *kind))).collect()
    }
}
