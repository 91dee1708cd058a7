//! Steps that grant, renew and revoke leases through one etcd member.

use std::time::Duration;

use anyhow::{Result, ensure};
use async_trait::async_trait;
use serde_json::json;
use tokio::sync::watch;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use rollproof_core::value::Period;
use rollproof_scenario::step::etcd_lease::{Grant, Renew, Revoke};

use super::PerformOnCluster;
use crate::context::{ClusterContext, Handle};

const TIMEOUT: Duration = Duration::from_secs(5);

#[async_trait(?Send)]
impl PerformOnCluster for Grant {
    async fn perform(&self, ctx: &ClusterContext) -> Result<()> {
        let lease = ctx.cluster.etcd.grant_lease(ctx.member(self.node.as_ref()).await?, self.ttl.0, TIMEOUT).await?;
        ctx.store_result(json!({"lease": lease}));
        Ok(())
    }
}

#[async_trait(?Send)]
impl PerformOnCluster for Renew {
    async fn perform(&self, ctx: &ClusterContext) -> Result<()> {
        let (cluster, lease) = (ctx.cluster.clone(), ctx.lease(&self.of.lease)?);
        let node = ctx.member(self.of.node.as_ref()).await?;
        ensure!(cluster.etcd.renew_lease(node, lease, TIMEOUT).await?, "the lease is gone");
        let Some(Period(pause)) = self.every.map(|every| every.value) else { return Ok(()) };
        let renewals = tokio::spawn(async move {
            loop {
                sleep(pause).await;
                // A renewal that hangs must not keep the next from being tried.
                let timeout = (pause * 2).clamp(Duration::from_secs(1), TIMEOUT);
                if let Ok(false) = cluster.etcd.renew_lease(node, lease, timeout).await {
                    return;
                }
            }
        });
        let handle = Handle::Tasks { reads: watch::Sender::new(true), tasks: vec![AbortOnDropHandle::new(renewals)] };
        ctx.runner.background.add(ctx, Vec::new(), handle);
        Ok(())
    }
}

#[async_trait(?Send)]
impl PerformOnCluster for Revoke {
    async fn perform(&self, ctx: &ClusterContext) -> Result<()> {
        ctx.cluster.etcd.revoke_lease(ctx.member(self.0.node.as_ref()).await?, ctx.lease(&self.0.lease)?, TIMEOUT).await
    }
}
