//! Gives the cluster's controllers work, round after round: a Deployment is made, and deleted once its pod is bound.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use k8s_openapi::List;
use k8s_openapi::api::core::v1::Pod;
use serde_json::{Value, json};

use rollproof_cluster::cluster::Cluster;
use rollproof_core::history::{Duty, Event, Moment, Progress};

use super::admin_client::{AdminClient, get};
use super::api::NAMESPACE;

/// A Node with no kubelet, so that a pod can be bound in a cluster without workers, and nothing has to run.
pub const NODE: &str = "rollproof-probe";
pub const LABEL: &str = "rollproof.probe";
const POLL: Duration = Duration::from_millis(250);
/// A duty is given again now and then, since a restore of etcd can take it back.
const POLLS_PER_REMINDER: u64 = 8;

/// Enough for any pod, since none runs.
pub fn room() -> Value {
    json!({"pods": "1000", "cpu": "1000", "memory": "10Ti", "ephemeral-storage": "100Ti"})
}

pub fn node(cluster: &Cluster) -> Value {
    // kubeadm upgrades no cluster that has a Node of no version, or of one that is too old.
    let version = cluster.builds.images().node_images.keys().max().map(|version| format!("v{version}"));
    // A user's DaemonSet that tolerates every taint has a pod here too.
    let room = room();
    json!({
        // Without the second label, it would count towards the share of unhealthy Nodes that slows evictions down.
        "metadata": {"name": NODE, "labels": {LABEL: NODE, "node.kubernetes.io/exclude-disruption": ""}},
        // kubeadm's health check would tolerate NoSchedule, and wait here for ever.
        "spec": {"unschedulable": true, "taints": [{"key": LABEL, "effect": "NoExecute"}]},
        "status": {"capacity": room, "allocatable": room, "nodeInfo": {"kubeletVersion": version}},
    })
}

fn deployment(name: &str) -> Value {
    let pod = json!({
        "containers": [{"name": "none", "image": "none"}],
        "nodeSelector": {LABEL: NODE},
        "tolerations": [{"operator": "Exists"}],
        "serviceAccountName": "observer",
        "automountServiceAccountToken": false,
        // No kubelet will confirm that it has stopped.
        "terminationGracePeriodSeconds": 0,
    });
    let (labels, template) = (json!({LABEL: name}), json!({"metadata": {"labels": {LABEL: name}}, "spec": pod}));
    json!({"metadata": {"name": name}, "spec": {"selector": {"matchLabels": labels}, "template": template}})
}

pub async fn run(cluster: Arc<Cluster>) {
    let (recorder, node, mut admin) = (cluster.recorder.clone(), node(&cluster), AdminClient::new(cluster));
    for round in 1_u64.. {
        let name = format!("progress-{round}");
        for duty in [Duty::Creation, Duty::Binding, Duty::Collection] {
            let mut given = None;
            for polls in 1_u64.. {
                if poll(&mut admin, &node, &name, duty, &mut given, polls % POLLS_PER_REMINDER == 0).await {
                    break;
                }
                recorder.sleep(POLL).await;
            }
        }
        recorder.sleep(Progress::REST).await;
    }
}

/// Gives the duty if that is yet to do, and returns whether it is done.
async fn poll(
    admin: &mut AdminClient,
    node: &Value,
    name: &str,
    duty: Duty,
    given: &mut Option<Moment>,
    remind: bool,
) -> bool {
    let recorder = admin.access.recorder().clone();
    let mut sent = recorder.now();
    let ask = async {
        let is_new = (given.is_none() || remind) && give(admin, node, name, duty).await?;
        if is_new || given.is_none() {
            sent = *given.insert(recorder.now());
        }
        let list = get(format!("/api/v1/namespaces/{NAMESPACE}/pods?labelSelector={LABEL}%3D{name}"));
        let pods = admin.send(&list).await?.json::<List<Pod>>()?.items;
        for name in pods.iter().filter(|pod| is_terminating(pod)).filter_map(|pod| pod.metadata.name.as_ref()) {
            // As its kubelet would.
            admin.delete(&format!("/api/v1/namespaces/{NAMESPACE}/pods/{name}")).await?;
        }
        Ok(is_done(duty, &pods))
    };
    let answer: Result<bool> = ask.await;
    let has_succeeded = matches!(answer, Ok(true));
    recorder.record(Event::Progress(Progress { sent, duty, given: *given, answer: answer.into() }));
    has_succeeded
}

/// An apiserver marks a pod and then removes it. If the request is cut off in between, as when its controller-manager
/// is stopped, the garbage collector leaves the rest to the kubelet.
fn is_terminating(pod: &Pod) -> bool {
    pod.metadata.deletion_timestamp.is_some()
}

fn is_done(duty: Duty, pods: &[Pod]) -> bool {
    match duty {
        Duty::Creation => !pods.is_empty(),
        Duty::Binding => pods.iter().filter_map(|pod| pod.spec.as_ref()).any(|spec| spec.node_name.is_some()),
        Duty::Collection => pods.iter().all(is_terminating),
    }
}

/// Returns whether that changed anything.
async fn give(admin: &mut AdminClient, node: &Value, name: &str, duty: Duty) -> Result<bool> {
    let deployments = format!("/apis/apps/v1/namespaces/{NAMESPACE}/deployments");
    match duty {
        Duty::Creation | Duty::Binding => {
            admin.create("/api/v1/nodes", node).await?;
            admin.create(&deployments, &deployment(name)).await
        }
        Duty::Collection => admin.delete(&format!("{deployments}/{name}")).await,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pod_that_only_waits_for_its_kubelet_has_been_collected() {
        let pod = |metadata| serde_json::from_value::<Pod>(json!({"metadata": metadata})).unwrap();
        assert!(is_done(Duty::Collection, &[pod(json!({"deletionTimestamp": "2027-01-02T14:56:09Z"}))]));
        assert!(is_done(Duty::Collection, &[]) && !is_done(Duty::Collection, &[pod(json!({}))]));
    }
}
