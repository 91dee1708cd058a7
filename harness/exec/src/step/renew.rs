//! The `renew-certificates` step.

use anyhow::Result;
use async_trait::async_trait;

use rollproof_scenario::step::renew::Renew;

use super::Act;
use crate::context::Cue;
use crate::rollout::Rollout;

#[async_trait(?Send)]
impl Act for Renew {
    async fn perform(&self, cue: &Cue) -> Result<()> {
        let nodes = if self.node.is_empty() {
            Vec::from_iter(cue.cluster.builds.layout().nodes())
        } else {
            cue.nodes(&self.node).await?
        };
        // All get theirs first, since a node that restarts cannot join peers whose certificates have expired.
        for node in &nodes {
            cue.cluster.renew_certificates(*node).await?;
        }
        let (rollout, restarted) = (Rollout::new(cue, self.pace), if self.restart { &nodes[..] } else { &[] });
        cue.director
            .after_rollout(rollout.conduct(Vec::new(), rollout.restart_renewed(restarted, self.self_signed)).await)
    }
}
