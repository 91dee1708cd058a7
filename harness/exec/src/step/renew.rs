//! The `renew-certificates` step.

use anyhow::Result;
use async_trait::async_trait;

use rollproof_scenario::step::renew::Renew;

use super::PerformOnCluster;
use crate::context::ClusterContext;
use crate::rollout::Rollout;

#[async_trait(?Send)]
impl PerformOnCluster for Renew {
    async fn perform(&self, ctx: &ClusterContext) -> Result<()> {
        let nodes = if self.node.is_empty() {
            Vec::from_iter(ctx.cluster.builds.layout().nodes())
        } else {
            ctx.nodes(&self.node).await?
        };
        // All get theirs first, since a node that restarts cannot join peers whose certificates have expired.
        for node in &nodes {
            ctx.cluster.renew_certificates(*node).await?;
        }
        let (rollout, restarted) = (Rollout::new(ctx, self.pace), if self.restart { &nodes[..] } else { &[] });
        ctx.runner
            .after_rollout(rollout.run_recorded(Vec::new(), rollout.restart_renewed(restarted, self.self_signed)).await)
    }
}
