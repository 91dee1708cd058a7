//! Faults that take a whole node away.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use futures::future::join_all;
use k8s_openapi::api::core::v1::Node;
use kube::Api;
use kube::api::DeleteParams;

use rollproof_agent::wait::until;
use rollproof_cluster::cluster::{Cluster, Provisioner};
use rollproof_core::component::Component;
use rollproof_core::node::{NodeName, Slot};
use rollproof_scenario::fault::node::{Crash, Nodes, Reboot, Vanish, Wipe};

use super::{Inject, RETRY_TIMEOUT, firewall, members, process};
use crate::context::{ClusterContext, Effect};

async fn crash(targets: &Nodes, ctx: &ClusterContext, effect: &mut Effect) -> Result<()> {
    effect.nodes = ctx.nodes(&targets.node).await?;
    let (nodes, mut result) = (effect.nodes.clone(), Ok(()));
    for (node, crashed) in nodes.iter().copied().zip(join_all(nodes.iter().map(|node| ctx.cluster.crash(*node))).await)
    {
        result = result.and(crashed.map(|disk| {
            let cluster = ctx.cluster.clone();
            effect.undone_by(async move { cluster.power_on(node, disk).await });
            effect.proved(format!("the container of {node} has stopped"));
        }));
    }
    result
}

#[async_trait(?Send)]
impl Inject for Crash {
    async fn inject(&self, ctx: &ClusterContext, effect: &mut Effect) -> Result<()> {
        crash(&self.0, ctx, effect).await
    }
}

#[async_trait(?Send)]
impl Inject for Reboot {
    async fn inject(&self, ctx: &ClusterContext, effect: &mut Effect) -> Result<()> {
        crash(&self.0, ctx, effect).await
    }
}

#[async_trait(?Send)]
impl Inject for Vanish {
    async fn inject(&self, ctx: &ClusterContext, effect: &mut Effect) -> Result<()> {
        effect.nodes = ctx.nodes(&self.0.node).await?;
        for name in effect.nodes.clone() {
            firewall::isolate(ctx, effect, name).await?;
            for component in ctx.cluster.nodes.get(name)?.running() {
                process::freeze(ctx, effect, Slot::new(name, component)).await?;
            }
        }
        firewall::await_packets(ctx, effect);
        Ok(())
    }
}

#[async_trait(?Send)]
impl Inject for Wipe {
    async fn inject(&self, ctx: &ClusterContext, effect: &mut Effect) -> Result<()> {
        effect.nodes = ctx.nodes(&self.0.node).await?;
        for name in effect.nodes.clone() {
            let node = ctx.cluster.nodes.get(name)?;
            let started: Vec<_> =
                ctx.cluster.nodes.slots_on(name).into_iter().filter(|slot| node.is_started(slot.component)).collect();
            ctx.cluster.destroy(name).await?;
            effect.undone_by(rebuild(ctx.cluster.clone(), name, started));
            effect.proved(format!("the container of {name} has been removed"));
        }
        Ok(())
    }
}

async fn rebuild(cluster: Arc<Cluster>, name: NodeName, started: Vec<Slot>) -> Result<()> {
    // A rollout may have deleted it since.
    if cluster.nodes.get(name).is_err() {
        return Ok(());
    }
    cluster.or_abort_run(cluster.add_node(name).await).await;
    if let Some(provisioner) = cluster.provisioner_of(name) {
        return join_again(&cluster, provisioner, name).await;
    }
    for slot in started {
        if slot.component == Component::Etcd {
            members::rejoin(&cluster, name, true).await?;
        } else {
            cluster.start(slot).await?;
        }
    }
    Ok(())
}

/// kubeadm refuses a node whose member or Node is still there.
async fn join_again(cluster: &Cluster, provisioner: &dyn Provisioner, name: NodeName) -> Result<()> {
    if name.runs(Component::Etcd) {
        until(RETRY_TIMEOUT, || cluster.remove_member(name)).await?;
    }
    let forget = |client| async move {
        match Api::<Node>::all(client).delete(&name.to_string(), &DeleteParams::default()).await {
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
            deleted => Ok(deleted.map(drop)?),
        }
    };
    until(RETRY_TIMEOUT, || cluster.admin.through_any_apiserver(RETRY_TIMEOUT / 6, forget)).await?;
    provisioner.join(cluster, name, cluster.spec.start_timeout.0).await?;
    if name.runs(Component::Etcd) { until(RETRY_TIMEOUT, || cluster.etcd.promote_member(name)).await } else { Ok(()) }
}
