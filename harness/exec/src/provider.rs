//! What a rollout does through the cluster's API. It goes through the balancer as an ordinary service account, so a
//! cluster that is down or throttled holds it up.

use std::time::Duration;

use anyhow::{Result, bail};
use http::Method;
use http::header::CONTENT_TYPE;
use k8s_openapi::List;
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::{Api, ResourceExt};
use serde_json::json;

use rollproof_agent::net::{Call, Client, Exchange, Server};
use rollproof_cluster::api::{RbacScope, ensure, named};
use rollproof_cluster::cluster::Cluster;
use rollproof_cluster::recorder::Recorder;
use rollproof_core::history::{Event, EvictionRefused, ObjectName, Outcome, Phase};
use rollproof_core::log_line::shape;
use rollproof_core::node::NodeName;
use rollproof_core::text::{brief, list};

const NAMESPACE: &str = "rollproof-provider";
/// A ConfigMap that stands for a provider's Machine objects: each node's name, and the phase that it is to reach.
const MACHINES: &str = "machines";
const TIMEOUT: Duration = Duration::from_secs(5);

pub struct Provider {
    client: Client,
    server: Server,
    recorder: Recorder,
}

fn call(path: &str) -> Call {
    let separator = if path.contains('?') { '&' } else { '?' };
    Call::get(format!("/api/v1/{path}{separator}timeout={}s", TIMEOUT.as_secs()), TIMEOUT)
}

impl Provider {
    pub async fn new(cluster: &Cluster) -> Result<Self> {
        let rights = [("", "configmaps"), ("", "nodes"), ("", "pods"), ("", "pods/eviction")];
        let account = cluster.admin.service_account(NAMESPACE, "provider", &rights, RbacScope::Cluster).await?;
        let create = |admin| async {
            ensure(&Api::namespaced(admin, NAMESPACE), ConfigMap { metadata: named(MACHINES), ..Default::default() })
                .await
        };
        cluster.admin.through_any_apiserver(TIMEOUT, create).await?;
        let (server, recorder) = (cluster.network.api(NodeName::Balancer), cluster.recorder.clone());
        Ok(Self { client: cluster.pki.client(&account)?, server, recorder })
    }

    async fn send(&self, call: Call) -> Exchange {
        self.client.once(&self.server, &call).await
    }

    async fn merge(&self, path: &str, patch: serde_json::Value) -> Result<()> {
        let call =
            call(path).with_object(Method::PATCH, &patch).with_header(CONTENT_TYPE, "application/merge-patch+json");
        self.send(call).await.text().map(drop)
    }

    pub async fn note(&self, node: NodeName, intent: Phase) -> Result<()> {
        self.merge(
            &format!("namespaces/{NAMESPACE}/configmaps/{MACHINES}"),
            json!({"data": {node.to_string(): intent}}),
        )
        .await
    }

    pub async fn cordon(&self, node: NodeName, cordoned: bool) -> Result<()> {
        self.merge(&format!("nodes/{node}"), json!({"spec": {"unschedulable": cordoned}})).await
    }

    /// Fails for as long as a pod is left. The apiserver refuses an eviction that a PodDisruptionBudget forbids.
    pub async fn evict_from(&self, node: NodeName) -> Result<()> {
        self.cordon(node, true).await?;
        let pods: List<Pod> = self.send(call(&format!("pods?fieldSelector=spec.nodeName%3D{node}"))).await.json()?;
        let mut left = Vec::new();
        for pod in pods.items.iter().filter(|pod| !stays(pod)) {
            let (namespace, name) = (pod.namespace().unwrap_or_default(), pod.name_any());
            let mut state = "is stopping".to_owned();
            if pod.metadata.deletion_timestamp.is_none() {
                // Every release takes v1beta1, and only those from 1.22 take v1.
                let eviction = json!({"apiVersion": "policy/v1beta1", "kind": "Eviction", "metadata": {"name": name}});
                let evict =
                    call(&format!("namespaces/{namespace}/pods/{name}/eviction")).with_object(Method::POST, &eviction);
                let answer = self.send(evict).await;
                if matches!(answer.outcome, Outcome::Status(400..)) && !answer.has_status(404) {
                    let pod = ObjectName { kind: "Pod".into(), namespace: Some(namespace.clone()), name: name.clone() };
                    let why = brief(&self.recorder.secrets().hide(&answer.error_message()), 600);
                    self.recorder.record_sparingly("evictions", (&namespace, &name, shape(&why)), |_| {
                        Event::EvictionRefused(EvictionRefused { node, pod, why }.into())
                    });
                }
                state = answer.text().map_or_else(|error| format!("stays ({error})"), |_| state);
            }
            left.push(format!("the pod {namespace}/{name} {state}"));
        }
        if left.is_empty() { Ok(()) } else { bail!(list(left)) }
    }

    pub async fn delete_node(&self, node: NodeName) -> Result<()> {
        let answer = self.send(Call { method: Method::DELETE, ..call(&format!("nodes/{node}")) }).await;
        if answer.has_status(404) { Ok(()) } else { answer.text().map(drop) }
    }
}

/// As with `kubectl drain`: these belong to the node itself.
fn stays(pod: &Pod) -> bool {
    pod.owner_references().iter().any(|owner| owner.kind == "DaemonSet")
        || pod.annotations().contains_key("kubernetes.io/config.mirror")
}
