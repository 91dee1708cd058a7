//! The `command` step.

use anyhow::{Context, Result};
use async_trait::async_trait;

use rollproof_core::history::{Answer, Event, Ran};
use rollproof_scenario::step::command::CommandStep;

use super::PerformOnCluster;
use crate::condition::command::run_on;
use crate::context::ClusterContext;

#[async_trait(?Send)]
impl PerformOnCluster for CommandStep {
    async fn perform(&self, ctx: &ClusterContext) -> Result<()> {
        for node in ctx.nodes(&self.0.node).await? {
            let sent = ctx.cluster.recorder.now();
            let (output, matched) = run_on(&self.0, &ctx.cluster, node).await?;
            let ran =
                Ran { sent, watch: format!("step {}", ctx.path), node, answer: Answer::Ok(output.clone()), matched };
            ctx.cluster.recorder.record(Event::Ran(Box::new(ran)));
            self.0.check_recorded(&output, matched).context(node)?;
        }
        Ok(())
    }
}
