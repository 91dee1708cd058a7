//! The `cluster-api` driver: a real provider makes the cluster out of kind nodes.

mod machines;

use std::convert::Infallible;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use async_trait::async_trait;
use futures::future::LocalBoxFuture;
use tokio::time::{Instant, sleep};

use rollproof_agent::protocol::File;
use rollproof_core::component::Component;
use rollproof_core::node::{NodeName, Slot};
use rollproof_core::version::Version;

use super::kind::Kind;
use crate::cluster::{Cluster, Driver, Issuers, NodeKind, Provisioner};
use crate::management::{Image, Pool, contract};

const POLL: Duration = Duration::from_secs(1);

pub struct ClusterApi;

#[async_trait]
impl Driver for ClusterApi {
    async fn boot(&self, cluster: &Cluster) -> Result<()> {
        tokio::try_join!(cluster.boot_management(), cluster.add_node(NodeName::Balancer))?;
        cluster.boot_all(&[Component::Haproxy]).await?;
        let (management, version) = (cluster.management()?, &cluster.builds.version_of(NodeName::ControlPlane(1))?);
        let bundle = &cluster.builds.image_of(version)?.bundle;
        let image = Image { version, etcd_tag: cluster.builds.etcd_tag(version)?, has_core_dns: bundle.has_dns };
        let asked = management.ask_for_cluster(&cluster.pki, &image, cluster.spec.start_timeout.0).await;
        asked.context("the cluster did not come up")?;
        for pool in management.pools() {
            wait_for(pool, version, cluster).await?;
        }
        cluster.finish_boot_from_node_images().await
    }

    fn kind_of(&self, node: NodeName) -> &'static dyn NodeKind {
        super::from_image(node, &Self)
    }

    fn serve<'a>(&self, cluster: &'a Cluster) -> LocalBoxFuture<'a, Infallible> {
        Box::pin(async move {
            let serve = async {
                let management = cluster.management()?;
                match contract::serve(management.api().await?, &machines::KindNodes::new(cluster, management)).await {}
            };
            cluster.or_abort_run(serve.await).await;
            std::future::pending().await
        })
    }
}

/// Each of the first machines gets the time that a part of the cluster has to come up.
async fn wait_for(pool: Pool, version: &Version, cluster: &Cluster) -> Result<()> {
    let (management, limit) = (cluster.management()?, cluster.spec.start_timeout.0);
    let present = || cluster.spec.first_nodes().into_iter().filter(|node| cluster.nodes.get(*node).is_ok()).count();
    let (mut nodes, mut deadline) = (present(), Instant::now() + limit);
    while let Some(unfinished) = management.unfinished(pool, version, &[]).await {
        if present() > nodes {
            (nodes, deadline) = (present(), Instant::now() + limit);
        }
        if unfinished.is_final || Instant::now() > deadline {
            return Err(cluster.failed_boot(unfinished.slot, &anyhow!(unfinished.why)));
        }
        sleep(POLL).await;
    }
    Ok(())
}

impl NodeKind for ClusterApi {
    /// The bootstrap data brings them.
    fn files(&self, _: &Cluster, _: NodeName, _: Issuers) -> Result<Vec<File>> {
        Ok(Vec::new())
    }

    fn command(&self, cluster: &Cluster, slot: Slot) -> Result<Vec<String>> {
        Kind.command(cluster, slot)
    }

    fn provisioner(&self) -> Option<&dyn Provisioner> {
        Some(&Kind)
    }
}
