//! The Nodes and the storage of a cluster without workers, so that the user's workloads get their pods.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use k8s_openapi::List;
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use serde_json::json;

use rollproof_cluster::cluster::Cluster;
use rollproof_core::history::Event;

use super::{Connection, Kubelets, conditions};
use crate::observe::admin_client::{AdminClient, get};
use crate::observe::{Tasks, progress};

/// Three, for workloads that spread over nodes or zones.
const NODES: [&str; 3] = ["simulated-1", "simulated-2", "simulated-3"];
const ROUND: Duration = Duration::from_secs(1);
const NOTICE: &str = "Your pods were bound to simulated nodes and marked ready. None of their containers ran.";
const CLAIMS: &str = "/api/v1/persistentvolumeclaims?fieldSelector=metadata.namespace!%3Drollproof-objects";

pub fn start_made_up(cluster: &Arc<Cluster>, tasks: &Tasks) -> Result<()> {
    let (kubelets, recorder) = (Kubelets::start(Connection::new(cluster)?, tasks), cluster.recorder.clone());
    let (mut admin, own) = (AdminClient::new(cluster.clone()), kubelets.clone());
    tasks.spawn_loop(async move {
        loop {
            // What fails is due again in the next round.
            let _ = register(&mut admin, &own.names()).await;
            let _ = provision_volumes(&mut admin).await;
            admin.access.recorder().sleep(ROUND).await;
        }
    });
    tasks.spawn_loop(async move {
        kubelets.has_seen_pod.wait().await;
        recorder.record(Event::Notice(NOTICE.to_owned()));
    });
    Ok(())
}

async fn register(admin: &mut AdminClient, known: &[String]) -> Result<()> {
    for name in NODES.into_iter().filter(|name| !known.iter().any(|known| known == name)) {
        let status = json!({"capacity": progress::room(), "allocatable": progress::room(), "conditions": conditions(&["Ready"])});
        let labels = json!({
            progress::LABEL: "simulated",
            "kubernetes.io/os": "linux",
            "kubernetes.io/arch": "amd64",
            "kubernetes.io/hostname": name,
            "topology.kubernetes.io/zone": name,
        });
        admin.create("/api/v1/nodes", &json!({"metadata": {"name": name, "labels": labels}, "status": status})).await?;
    }
    Ok(())
}

/// As a provisioner does, it makes a volume that is reserved for the claim. The controller-manager binds them.
async fn provision_volumes(admin: &mut AdminClient) -> Result<()> {
    for PersistentVolumeClaim { metadata, spec, .. } in admin.send(&get(CLAIMS)).await?.json::<List<_>>()?.items {
        let Some((spec, uid)) = spec.filter(|spec| spec.volume_name.is_none()).zip(metadata.uid) else { continue };
        let volume = json!({
            "claimRef": {"namespace": metadata.namespace, "name": metadata.name, "uid": uid},
            "capacity": serde_json::to_value(&spec.resources)?["requests"],
            "accessModes": spec.access_modes,
            "storageClassName": spec.storage_class_name,
            "volumeMode": spec.volume_mode,
            "hostPath": {"path": "/simulated"},
        });
        let volume = json!({"metadata": {"name": format!("simulated-{uid}")}, "spec": volume});
        admin.create("/api/v1/persistentvolumes", &volume).await?;
    }
    Ok(())
}
