//! Restarts a node's kubelet at its new version.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::core::ObjectList;

use rollproof_agent::wait::until;
use rollproof_core::component::Component;
use rollproof_core::node::{NodeName, Slot};

use super::kubeadm::{CALL, expect_exits, of_static_pods};
use crate::cluster::Cluster;

const GRACE: Duration = Duration::from_secs(15);

/// A static pod's UID is a hash that differs between minors. So the new kubelet may replace them all, some seconds
/// after it has said that it is healthy.
pub async fn restart(cluster: &Cluster, node: NodeName, limit: Duration) -> Result<()> {
    let kubelet = Slot::new(node, Component::Kubelet);
    cluster.stop(kubelet, GRACE).await?;
    expect_exits(cluster, node, of_static_pods).await?;
    cluster.start(kubelet).await?;
    if node.runs(Component::Apiserver) {
        until(limit, || check_static_pods(cluster, node)).await?;
    }
    expect_exits(cluster, node, |_| 0).await
}

/// Asks the kubelet itself, since the mirror pods still show what the previous kubelet saw.
async fn check_static_pods(cluster: &Cluster, node: NodeName) -> Result<()> {
    let ask = |client: kube::Client| async move {
        let request = http::Request::get(format!("/api/v1/nodes/{node}/proxy/pods")).body(Vec::new())?;
        Ok(client.request::<ObjectList<Pod>>(request).await?.items)
    };
    let mut pods =
        cluster.admin.through_any_apiserver(CALL, ask).await.context("its kubelet does not list its pods")?;
    pods.retain(|pod| pod.annotations().get("kubernetes.io/config.source").is_some_and(|source| source == "file"));
    ensure!(!pods.is_empty(), "its kubelet has no static pod");
    for pod in pods {
        let containers = pod.status.as_ref().and_then(|status| status.container_statuses.as_ref());
        ensure!(containers.is_some_and(|all| all.iter().all(|one| one.ready)), "{} is not ready", pod.name_any());
    }
    Ok(())
}
