//! `ready`: components say that they are ready.

use anyhow::{Context, Result};
use async_trait::async_trait;

use rollproof_core::component::Component;
use rollproof_scenario::condition::ready::Ready;

use super::Evaluate;
use crate::context::ClusterContext;

#[async_trait(?Send)]
impl Evaluate for Ready {
    async fn holds(&self, ctx: &ClusterContext) -> Result<()> {
        let nodes = if self.node.is_empty() { ctx.cluster.nodes.names() } else { ctx.resolve(&self.node).await? };
        for slot in nodes.into_iter().flat_map(|node| ctx.cluster.nodes.slots_on(node)) {
            if self.component.is_empty() || self.component.iter().any(|component| **component == slot.component) {
                let ready = ctx.cluster.check_ready(slot).await.with_context(|| format!("{slot} is not ready"));
                let is_late = super::has_timed_out(&ready);
                super::unmet_or_late(ready, is_late)?;
                if slot.component == Component::Apiserver && ctx.cluster.balancer.is_meant_to_serve(slot.node) {
                    super::unmet(ctx.cluster.balancer.check_serving(slot.node).await)?;
                }
            }
        }
        Ok(())
    }
}
