//! A cluster that is left up for a person to look at.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use anyhow::Result;

use rollproof_cluster::cluster::Cluster;
use rollproof_core::component::Component;
use rollproof_core::node::{NodeName, Slot};
use rollproof_core::text::shell_word;
use rollproof_engine::docker::{EngineKind, Sandbox};
use rollproof_engine::image::{Images, cache_dir};

/// Not in the run's folder, which gets uploaded: a kubeconfig holds a private key.
fn folder(id: &str) -> Result<PathBuf> {
    anyhow::ensure!(!id.is_empty() && id.chars().all(|c| c.is_ascii_alphanumeric()), "`{id}` is not a run's id");
    Ok(cache_dir()?.join("kept").join(id))
}

pub fn forget_kept(id: &str) {
    if let Ok(folder) = folder(id) {
        let _ = std::fs::remove_dir_all(folder);
    }
}

pub async fn instructions(id: &str, cluster: &Cluster, sandbox: &Sandbox, images: &Images) -> Result<String> {
    let mut lines = vec!["The cluster is still up:".to_owned()];
    if let Some(node) = cluster.nodes.with(Component::Apiserver).first().filter(|_| !sandbox.is_relayed()) {
        let folder = std::path::absolute(folder(id)?)?;
        DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        let kubeconfig = folder.join("kubeconfig");
        std::fs::write(&kubeconfig, cluster.admin.kubeconfig(NodeName::Balancer, &cluster.pki.admin.credentials())?)?;
        let version = cluster.builds.version(Slot::new(*node, Component::Apiserver))?;
        let kubectl = images.host_kubectl(&version).await.unwrap_or_else(|error| {
            tracing::warn!("use your own kubectl: {error:#}");
            "kubectl".into()
        });
        let [kubectl, kubeconfig] = [kubectl, kubeconfig].map(|path| shell_word(&path.to_string_lossy()));
        lines.push(format!("  {kubectl} --kubeconfig {kubeconfig} get leases -A"));
    }
    if let Some(node) = cluster.nodes.with(Component::Etcd).first() {
        let name = node.to_string();
        let container = if cluster.spec.has_node_image(*node) {
            sandbox.image_container_name(&name)
        } else {
            sandbox.container_name(&name)
        };
        let client = if sandbox.host().kind == EngineKind::Podman { "podman" } else { "docker" };
        lines.push(format!("  {client} exec -it {container} sh    # logs go on in /var/log"));
    }
    lines.push(format!("Remove it with:\n  rollproof clean {id}"));
    Ok(lines.join("\n"))
}
