//! Gives each control-plane component that says it is ready a piece of real work.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use http::Method;
use parking_lot::Mutex;
use serde_json::{Value, json};

use rollproof_agent::net::{Call, Client};
use rollproof_agent::wait::{until, within};
use rollproof_cluster::cluster::Cluster;
use rollproof_core::component::Component;
use rollproof_core::history::{Event, Probe, Truth};
use rollproof_core::node::{NodeName, Slot};
use rollproof_core::text::cause;

use super::Tasks;
use super::api::{NAMESPACE, touch_call};

const WORK: Duration = Duration::from_secs(4);

struct Prober {
    cluster: Arc<Cluster>,
    client: Option<Client>,
    /// For each lease identity, how often its component had started when that identity was first seen.
    starts_by_identity: Mutex<HashMap<String, usize>>,
}

pub fn start(cluster: Arc<Cluster>, client: Option<Client>, tasks: &Tasks) {
    let prober = Arc::new(Prober { cluster, client, starts_by_identity: Mutex::default() });
    tasks.every(Probe::PERIOD, move || {
        let slots = prober.cluster.nodes.with(Component::Etcd).into_iter().flat_map(NodeName::slots);
        slots.map(|slot| prober.clone().probe(slot)).collect()
    });
}

impl Prober {
    async fn probe(self: Arc<Self>, slot: Slot) {
        let sent = self.cluster.recorder.now();
        let finding = if self.says_ready(slot).await { self.work(slot).await } else { Truth::SaysNotReady };
        let finding = match finding {
            Truth::Fails(_) if !self.says_ready(slot).await => Truth::SaysNotReady,
            other => other,
        };
        self.cluster.recorder.record(Event::Probe(Probe { sent, slot, finding }));
    }

    async fn says_ready(&self, slot: Slot) -> bool {
        match slot.component {
            Component::Etcd => self.cluster.fetch(slot, "/health").await.is_ok_and(|page| page.contains("true")),
            _ => self.cluster.check_ready(slot).await.is_ok(),
        }
    }

    async fn work(&self, slot: Slot) -> Truth {
        let cluster = &self.cluster;
        let done = match (slot.component, &self.client) {
            (Component::Etcd, _) if cluster.etcd.voters().contains(&slot.node) => {
                let put = async {
                    anyhow::Ok(cluster.etcd.client(slot.node).await?.put("/rollproof/probe", "", None).await?)
                };
                Some(within(WORK, put).await.map(drop))
            }
            (Component::Apiserver, Some(client)) => {
                let call = Call { timeout: WORK, ..touch_call() };
                Some(client.once(&cluster.network.api(slot.node), &call).await.text().map(drop))
            }
            (Component::ControllerManager | Component::Scheduler, _) if self.leads(slot).await => {
                self.reconciles(slot).await
            }
            _ => None,
        };
        done.map_or(Truth::Untried, |done| done.map_or_else(|error| Truth::Fails(cause(&error)), |()| Truth::Works))
    }

    /// After a restart the lease still names the node, but the new process is only a candidate.
    async fn leads(&self, slot: Slot) -> bool {
        let (Ok(holder), Ok(node)) =
            (self.cluster.admin.holder_of(slot.component.name()).await, self.cluster.nodes.get(slot.node))
        else {
            return false;
        };
        let starts = node.process(slot.component).starts;
        NodeName::of_holder(&holder) == Some(slot.node)
            && *self.starts_by_identity.lock().entry(holder).or_insert(starts) == starts
    }

    /// Makes an object that runs nothing, and waits for the controller to note it. `None` if the API is in the way.
    async fn reconciles(&self, slot: Slot) -> Option<Result<()>> {
        let name = format!("probe-{:08x}", rand::random::<u32>());
        let labels = json!({"rollproof.probe": name});
        let pod = json!({"containers": [{"name": "none", "image": "none"}], "serviceAccountName": "observer",
            "automountServiceAccountToken": false, "nodeSelector": labels});
        let (kind, spec, mark) = match slot.component {
            Component::Scheduler => ("pods", pod, "/status/conditions/0"),
            _ => {
                let spec = json!({"replicas": 0, "template": {"metadata": {"labels": labels}, "spec": pod}});
                ("replicationcontrollers", spec, "/status/observedGeneration")
            }
        };
        let (admin, server) = (&self.cluster.pki.admin_client, &self.cluster.network.api(slot.node));
        let all = Call::get(format!("/api/v1/namespaces/{NAMESPACE}/{kind}"), WORK);
        let one = Call { path: format!("{}/{name}?propagationPolicy=Background", all.path), ..all.clone() };
        admin
            .once(server, &all.with_object(Method::POST, &json!({"metadata": {"name": name}, "spec": spec})))
            .await
            .text()
            .ok()?;
        let is_noted = || async {
            ensure!(
                admin.once(server, &one).await.json::<Value>()?.pointer(mark).is_some(),
                "it took no notice of a new object"
            );
            Ok(())
        };
        let noted = until(WORK, is_noted).await;
        admin.once(server, &Call { method: Method::DELETE, ..one.clone() }).await.text().ok()?;
        Some(noted)
    }
}
