//! Stands in for kubelets: it keeps Nodes ready and their leases fresh, and takes pods through their life.

mod connection;
mod follow;
mod made_up;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use http::Method;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, Time};
use k8s_openapi::jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value, json};

use rollproof_agent::net::Call;
use rollproof_capture::Object;
use rollproof_capture::api::Apiserver;
use rollproof_core::history::Outcome;

use super::admin_client::{get, merge};
use super::{Tasks, progress};
use follow::follow;

pub use connection::Connection;
pub use made_up::start_made_up;

/// A kubelet's.
const HEARTBEAT: Duration = Duration::from_secs(10);
const ROUND: Duration = Duration::from_millis(250);
const AT_ONCE: usize = 16;
/// They see to their own pods.
const OF_OBSERVERS: [&str; 3] = ["rollproof", "rollproof-objects", "rollproof-workloads"];
const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases";

pub struct Kubelets {
    pub connection: Connection,
    /// Whether each has been seen to be ready.
    nodes: Mutex<BTreeMap<String, bool>>,
    /// Those that have been ready, and then were not.
    pub lapsed: Mutex<BTreeSet<String>>,
    /// What is to be sent, by the UID of its object.
    due: Mutex<BTreeMap<String, Call>>,
    has_seen_pod: tokio::sync::SetOnce<()>,
}

fn conditions(names: &[&str]) -> Value {
    let now = Time(Timestamp::now());
    names.iter().map(|name| json!({"type": name, "status": "True", "lastTransitionTime": now})).collect()
}

impl Kubelets {
    pub fn start(connection: Connection, tasks: &Tasks) -> Arc<Self> {
        let (nodes, lapsed, due, has_seen_pod) = Default::default();
        let this = Arc::new(Self { connection, nodes, lapsed, due, has_seen_pod });
        let own = this.clone();
        tasks.spawn_loop(async move {
            let nodes = follow(&own.connection, "Node", |node, is_gone| own.note_node(node, is_gone));
            let pods = follow(&own.connection, "Pod", |pod, is_gone| own.note_pod(pod, is_gone));
            tokio::join!(nodes, pods, own.send_what_is_due(), own.renew_leases());
        });
        this
    }

    pub fn names(&self) -> Vec<String> {
        self.nodes.lock().keys().cloned().collect()
    }

    fn plan(&self, object: &Value, call: Option<Call>) {
        match call {
            Some(call) => self.due.lock().insert(object.uid().to_owned(), call),
            None => self.due.lock().remove(object.uid()),
        };
    }

    fn note_node(&self, node: &Value, is_gone: bool) {
        let (name, is_ready) = (node.name(), node.has_condition("Ready"));
        if is_gone || name == progress::NODE {
            self.nodes.lock().remove(name);
            return;
        }
        let was_ready = self.nodes.lock().insert(name.to_owned(), is_ready);
        self.lapsed.lock().extend((was_ready == Some(true) && !is_ready).then(|| name.to_owned()));
        let report = || {
            merge(&format!("/api/v1/nodes/{name}/status"), &json!({"status": {"conditions": conditions(&["Ready"])}}))
        };
        self.plan(node, (!is_ready).then(report));
    }

    /// A pod that a real kubelet has begun stays as it was, ready or not.
    fn note_pod(&self, pod: &Value, is_gone: bool) {
        let namespace = pod.namespace().unwrap_or_default();
        let is_ours = pod["spec"]["nodeName"].is_string() && !OF_OBSERVERS.contains(&namespace) && !is_gone;
        // The UID keeps each request from a successor of the same name.
        let (path, uid) = (format!("/api/v1/namespaces/{namespace}/pods/{}", pod.name()), pod.uid());
        let is_new = pod["status"]["phase"] == "Pending" && pod["status"]["startTime"].is_null();
        // The controller-manager does this to the pods of a node that is late.
        let was_marked = pod.has_condition("ContainersReady")
            && !pod.has_condition("Ready")
            && pod["spec"]["readinessGates"].is_null();
        let call = if pod["metadata"]["deletionTimestamp"].is_string() {
            let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": uid}});
            (pod["metadata"]["deletionGracePeriodSeconds"] != 0)
                .then(|| get(&path).with_object(Method::DELETE, &options))
        } else {
            (is_new || was_marked).then(|| {
                // It gets no address, so that nothing is sent to it.
                let conditions = conditions(&["PodScheduled", "Initialized", "ContainersReady", "Ready"]);
                let status = json!({"phase": "Running", "startTime": Time(Timestamp::now()), "conditions": conditions});
                merge(&format!("{path}/status"), &json!({"metadata": {"uid": uid}, "status": status}))
            })
        };
        if is_ours {
            let _ = self.has_seen_pod.set(());
        }
        self.plan(pod, call.filter(|_| is_ours));
    }

    async fn send_what_is_due(&self) {
        let send = |(uid, call): (String, Call)| async move {
            let is_settled = matches!(self.connection.send(&call).await.outcome, Outcome::Status(..429));
            if !is_settled {
                self.due.lock().entry(uid).or_insert(call);
            }
        };
        loop {
            let due = std::mem::take(&mut *self.due.lock());
            stream::iter(due).for_each_concurrent(AT_ONCE, send).await;
            self.connection.recorder().sleep(ROUND).await;
        }
    }

    /// Spread evenly over each period.
    async fn renew_leases(&self) {
        let recorder = self.connection.recorder();
        loop {
            let (began, names) = (recorder.now(), self.names());
            let apart = HEARTBEAT.div_f64(names.len().max(1) as f64);
            let renew = |(name, place): (String, u32)| async move {
                recorder.sleep_until(began + apart * place).await;
                let spec = json!({"holderIdentity": name, "leaseDurationSeconds": 40, "renewTime": MicroTime(Timestamp::now())});
                let lease = json!({"metadata": {"name": name}, "spec": spec});
                if self.connection.send(&merge(&format!("{LEASES}/{name}"), &lease)).await.has_status(404) {
                    self.connection.send(&get(LEASES).with_object(Method::POST, &lease)).await;
                }
            };
            let period = if names.is_empty() { ROUND } else { HEARTBEAT };
            stream::iter(names.into_iter().zip(0..)).for_each_concurrent(AT_ONCE, renew).await;
            recorder.sleep_until(began + period).await;
        }
    }
}
