//! Reads the certificates in use, the node agents' probes, and whether Vault signs.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::Result;
use parking_lot::Mutex;

use super::Tasks;
use crate::cluster::Cluster;
use crate::component::Component;
use crate::history::{Answer, Certificate, Certificates, Event, NodeProbe, VaultState, VaultStatus};
use crate::node::{NodeName, Slot};
use crate::text::cause;

const PERIOD: Duration = Duration::from_secs(1);

fn is_started(cluster: &Cluster, slot: Slot) -> bool {
    cluster.live_node(slot.node).is_some_and(|node| node.is_started(slot.component))
}

struct Reader {
    cluster: Arc<Cluster>,
    /// What was in each process's kubeconfig soon after it started, which is the only time that it reads it.
    at_start: Mutex<HashMap<(Slot, usize), Option<Certificate>>>,
}

pub fn start_certificates(cluster: Arc<Cluster>, tasks: &Tasks) {
    let reader = Arc::new(Reader { cluster, at_start: Mutex::default() });
    tasks.every(Certificates::PERIOD, move || {
        let slots = reader.cluster.slots().into_iter();
        let holders = slots.filter(|slot| slot.component.product().is_some() && is_started(&reader.cluster, *slot));
        holders.map(|slot| reader.clone().sample(slot)).collect()
    });
}

impl Reader {
    async fn sample(self: Arc<Self>, slot: Slot) {
        let sent = self.cluster.recorder.now();
        let now = self.cluster.time_of(slot).duration_since(UNIX_EPOCH).unwrap_or_default().as_secs().cast_signed();
        let answer = self.read(slot).await.into();
        self.cluster.recorder.record(Event::Certificates(Certificates { sent, slot, now, answer }));
    }

    async fn read(&self, slot: Slot) -> Result<Vec<Certificate>> {
        let life = (slot, self.cluster.node(slot.node)?.process(slot.component).starts);
        let mut all = Vec::new();
        for path in self.cluster.certificate_files(slot) {
            let mut found = self.cluster.certificate_in(slot.node, &path).await?;
            if path.ends_with(".conf") {
                found = self.at_start.lock().entry(life).or_insert(found).clone();
            }
            all.extend(found);
        }
        Ok([self.cluster.served_by(slot).await?, all].concat())
    }
}

pub fn start_probes(cluster: Arc<Cluster>, tasks: &Tasks) {
    tasks.every(PERIOD, move || {
        cluster.nodes_with(Component::Apiserver).into_iter().map(|node| ask_agent(cluster.clone(), node)).collect()
    });
}

async fn ask_agent(cluster: Arc<Cluster>, node: NodeName) {
    let sent = cluster.recorder.now();
    let report = cluster.ask_node_agent(node).await;
    for slot in Component::ELECTING.map(|component| Slot::new(node, component)) {
        let answer = match &report {
            // Only a rollout starts and stops them. One that it has stopped, or has yet to start, owes no answer.
            _ if cluster.node(node).is_ok_and(|node| !node.is_started(slot.component)) => Answer::Ok(None),
            Ok(report) => Answer::Ok(report.failures.get(slot.component.name()).cloned()),
            Err(error) => Answer::Error(cause(error)),
        };
        cluster.recorder.record(Event::NodeProbe(NodeProbe { sent, slot, answer }));
    }
}

pub fn start_vault(cluster: Arc<Cluster>, tasks: &Tasks) {
    tasks.every(PERIOD, move || vec![ask_vault(cluster.clone())]);
}

/// Its health page stays green without a database, so only a signature counts.
async fn ask_vault(cluster: Arc<Cluster>) {
    let (sent, vault) = (cluster.recorder.now(), cluster.vault());
    let state = match vault.is_sealed().await {
        Ok(true) => VaultState::Sealed,
        Ok(false) => vault.sign().await.map_or_else(|error| VaultState::Refuses(cause(&error)), |()| VaultState::Signs),
        Err(error) => VaultState::Unreachable(cause(&error)),
    };
    cluster.recorder.record(Event::VaultStatus(VaultStatus { sent, state }));
}
