//! Reads the certificates in use, the node agents' probes, and whether Vault signs.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::Result;
use parking_lot::Mutex;

use rollproof_cluster::cluster::Cluster;
use rollproof_cluster::node::Node;
use rollproof_core::component::Component;
use rollproof_core::history::{Certificate, Certificates, Event, NodeProbe, ProbeFinding, VaultState, VaultStatus};
use rollproof_core::node::{NodeName, Slot};
use rollproof_core::text::cause;

use super::Tasks;

const PERIOD: Duration = Duration::from_secs(1);

struct Reader {
    cluster: Arc<Cluster>,
    at_start: Mutex<HashMap<Slot, AtStart>>,
}

/// What was in a kubeconfig soon after its process started, which is the only time that it reads it.
struct AtStart {
    node: Arc<Node>,
    starts: usize,
    certificate: Option<Certificate>,
}

/// The first reading comes before the first step, which may replace the files.
pub async fn start_certificates(cluster: Arc<Cluster>, tasks: &Tasks) {
    let reader = Arc::new(Reader { cluster, at_start: Mutex::default() });
    let round = move || {
        let holders = reader.cluster.nodes.slots().into_iter().filter(|slot| slot.component.product().is_some());
        holders.map(|slot| reader.clone().sample(slot)).collect::<Vec<_>>()
    };
    futures::future::join_all(round()).await;
    tasks.every(Certificates::PERIOD, round);
}

impl Reader {
    async fn sample(self: Arc<Self>, slot: Slot) {
        let sent = self.cluster.recorder.now();
        let now =
            self.cluster.clocks.time_of(slot).duration_since(UNIX_EPOCH).unwrap_or_default().as_secs().cast_signed();
        let mut found = Vec::new();
        let error = self.read(slot, &mut found).await.err().as_ref().map(cause);
        self.cluster.recorder.record(Event::Certificates(Certificates { sent, slot, now, found, error }));
    }

    /// The files count even if nothing runs: they may be why.
    async fn read(&self, slot: Slot, found: &mut Vec<Certificate>) -> Result<()> {
        let Some(node) = self.cluster.nodes.live(slot.node) else { return Ok(()) };
        let process = node.process(slot.component);
        for path in self.cluster.certificate_files(slot) {
            let mut certificate = self.cluster.certificate_in(slot.node, &path).await?;
            if path.ends_with(".conf") && process.pid.is_some() {
                let mut all = self.at_start.lock();
                match all
                    .get(&slot)
                    .filter(|earlier| Arc::ptr_eq(&earlier.node, &node) && earlier.starts == process.starts)
                {
                    Some(earlier) => certificate = earlier.certificate.clone(),
                    None => drop(all.insert(
                        slot,
                        AtStart { node: node.clone(), starts: process.starts, certificate: certificate.clone() },
                    )),
                }
            }
            found.extend(certificate);
        }
        if node.is_awake(slot.component) {
            found.extend(self.cluster.served_by(slot).await?);
        }
        Ok(())
    }
}

pub fn start_probes(cluster: Arc<Cluster>, tasks: &Tasks) {
    tasks.every(PERIOD, move || {
        cluster.nodes.with(Component::Apiserver).into_iter().map(|node| ask_agent(cluster.clone(), node)).collect()
    });
}

async fn ask_agent(cluster: Arc<Cluster>, node: NodeName) {
    let sent = cluster.recorder.now();
    let report = cluster.ask_node_agent(node).await;
    for slot in Component::ELECTING.map(|component| Slot::new(node, component)) {
        let finding = match report.as_ref().map(|report| report.failures.get(slot.component.name())) {
            _ if cluster.nodes.get(node).is_ok_and(|node| !node.is_started(slot.component)) => ProbeFinding::Stopped,
            Ok(None) => ProbeFinding::Passes,
            Ok(Some(why)) => ProbeFinding::Fails(why.clone()),
            Err(error) => ProbeFinding::NoAgent(cause(error)),
        };
        cluster.recorder.record(Event::NodeProbe(NodeProbe { sent, slot, finding }));
    }
}

pub fn start_vault(cluster: Arc<Cluster>, tasks: &Tasks) {
    tasks.every(PERIOD, move || vec![ask_vault(cluster.clone())]);
}

/// Its health page stays green without a database, so only a signature counts.
async fn ask_vault(cluster: Arc<Cluster>) {
    let (sent, vault) = (cluster.recorder.now(), &cluster.vault);
    let state = match vault.is_sealed().await {
        Ok(true) => VaultState::Sealed,
        Ok(false) => vault.sign().await.map_or_else(|error| VaultState::Refuses(cause(&error)), |()| VaultState::Signs),
        Err(error) => VaultState::Unreachable(cause(&error)),
    };
    cluster.recorder.record(Event::VaultStatus(VaultStatus { sent, state }));
}
