//! The `native` driver: the real binaries, straight under each node's supervisor, laid out as kubeadm does.

mod files;
mod flags;
mod worker;

use anyhow::{Context, Result, bail};
use async_trait::async_trait;
use futures::future::try_join_all;

use rollproof_agent::protocol::File;
use rollproof_agent::wait::until;
use rollproof_core::component::Component;
use rollproof_core::node::{NodeName, Slot};

use super::etcd;
use crate::balancer::Balancer;
use crate::cluster::{Cluster, Driver, Issuers, NodeKind};
use crate::pki::PKI;
use crate::vault::Vault;

pub struct Native;

#[async_trait]
impl Driver for Native {
    async fn boot(&self, cluster: &Cluster) -> Result<()> {
        try_join_all(cluster.spec.first_nodes().into_iter().map(|node| add_first_node(cluster, node))).await?;
        let servers = async {
            match &cluster.spec.capture {
                Some(capture) => cluster.boot_as_copy(&capture.0).await,
                // An apiserver has a second of work to do before it needs etcd, as long as etcd's first election takes.
                None => cluster.boot_all(&[Component::Etcd, Component::Apiserver]).await,
            }
        };
        tokio::try_join!(servers, cluster.add_node(NodeName::Balancer), boot_vault(cluster))?;
        let _ = cluster.serves_api.set(());
        cluster.boot_all(&[Component::Haproxy, Component::ControllerManager, Component::Scheduler]).await?;
        cluster.boot_balancing().await?;
        if !cluster.spec.kubelet_certificates.requested().is_empty() {
            let admitted = until(cluster.spec.start_timeout.0, || cluster.admin.allow_tls_bootstrap());
            admitted.await.context("the cluster did not come up")?;
        }
        cluster.boot_controllers().await?;
        cluster.boot_all(&[Component::Containerd]).await?;
        cluster.boot_all(&[Component::Kubelet]).await?;
        try_join_all(cluster.spec.first_nodes().into_iter().map(|node| set_policy(cluster, node, "--other")))
            .await
            .map(drop)
    }

    fn kind_of(&self, _: NodeName) -> &'static dyn NodeKind {
        &Processes
    }
}

/// A node whose components run straight under its agent.
pub struct Processes;

impl NodeKind for Processes {
    fn files(&self, cluster: &Cluster, node: NodeName, issuers: Issuers) -> Result<Vec<File>> {
        match node {
            NodeName::Balancer => cluster.balancer.files(issuers.kubernetes),
            NodeName::Controller(_) => cluster.controller_files(node, issuers.kubernetes),
            NodeName::Vault | NodeName::Database => cluster.vault.files(node, issuers.kubernetes),
            NodeName::Member(_) => etcd::files(cluster, node, issuers.etcd),
            NodeName::Worker(number) => worker::files(cluster, number, issuers.kubernetes),
            _ => {
                Ok([etcd::files(cluster, node, issuers.etcd)?, files::control_plane(cluster, node, issuers)?].concat())
            }
        }
    }

    fn command(&self, cluster: &Cluster, slot: Slot) -> Result<Vec<String>> {
        let certificates = &cluster.spec.certificates;
        let flags = match slot.component {
            Component::Haproxy => return Ok(Balancer::command()),
            Component::Controller => return cluster.controller_command(slot),
            Component::NodeAgent => return Ok(cluster.node_agent_command(slot, &format!("{PKI}/ca.crt"))),
            Component::Keepalived => return Ok(cluster.keepalived_command(slot.node)),
            Component::Vault => return vault_command(cluster, slot),
            Component::Mariadb => return Ok(Vault::database_command()),
            Component::Etcd => return etcd::command(cluster, slot.node),
            Component::Apiserver => flags::apiserver(cluster, slot.node, cluster.builds.version(slot)?.minor()),
            Component::ControllerManager => {
                flags::controller_manager(certificates, cluster.builds.version(slot)?.minor())
            }
            Component::Scheduler => flags::scheduler(certificates, cluster.builds.version(slot)?.minor()),
            Component::Containerd => return Ok(worker::containerd(cluster)),
            Component::K3s | Component::Kubeadm => bail!("a native node has no {}", slot.component),
            Component::Kubelet => return worker::kubelet(cluster, slot),
        };
        cluster.command_line(slot, flags)
    }

    fn certificate_files(&self, cluster: &Cluster, slot: Slot) -> Vec<String> {
        match slot.component {
            Component::Etcd => etcd::certificate_files(),
            Component::Apiserver => {
                let names =
                    ["apiserver-etcd-client", "apiserver-kubelet-client", "front-proxy-client", "ca", "front-proxy-ca"];
                names.map(|name| format!("{PKI}/{name}.crt")).into()
            }
            Component::ControllerManager | Component::Scheduler => vec![flags::kubeconfig_path(slot.component)],
            Component::Kubelet => vec![worker::client_certificate(cluster).into()],
            _ => Vec::new(),
        }
    }
}

/// Adds a node of the first boot. That boot is bound by the processor, and a tenth quicker when its many threads do
/// not preempt each other. The usual policy is back before anything is judged.
async fn add_first_node(cluster: &Cluster, name: NodeName) -> Result<()> {
    cluster.add_node(name).await?;
    set_policy(cluster, name, "--batch").await
}

async fn set_policy(cluster: &Cluster, node: NodeName, policy: &str) -> Result<()> {
    // Twice, for a thread that was born in between. A process that has gone is no failure.
    let script = "for pid in /proc/[0-9]* /proc/[0-9]*; do chrt --all-tasks $1 --pid 0 ${pid#/proc/} || true; done";
    cluster.nodes.get(node)?.run(script, &[policy]).await.map(drop)
}

/// Does nothing unless the scenario has one.
async fn boot_vault(cluster: &Cluster) -> Result<()> {
    if cluster.spec.vault.is_none() {
        return Ok(());
    }
    tokio::try_join!(cluster.add_node(NodeName::Database), cluster.add_node(NodeName::Vault))?;
    cluster.boot_one(Slot::new(NodeName::Database, Component::Mariadb)).await?;
    cluster.boot_one(Slot::new(NodeName::Vault, Component::Vault)).await?;
    cluster.vault.set_up().await.context("the cluster did not come up: cannot set Vault up")
}

fn vault_command(cluster: &Cluster, slot: Slot) -> Result<Vec<String>> {
    let build = cluster.spec.vault.as_ref().context("there is no Vault")?.build();
    let server = Vault::server_command(cluster.builds.binaries.program(Component::Vault, &build)?);
    Ok([cluster.clocks.launcher_of(slot), server].concat())
}
