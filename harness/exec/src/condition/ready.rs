//! `ready`: components say that they are ready.

use anyhow::{Context, Result};
use async_trait::async_trait;

use rollproof_core::component::Component;
use rollproof_scenario::condition::ready::Ready;

use super::Test;
use crate::context::Cue;

#[async_trait(?Send)]
impl Test for Ready {
    async fn holds(&self, cue: &Cue) -> Result<()> {
        let nodes = if self.node.is_empty() { cue.cluster.nodes.names() } else { cue.resolve(&self.node).await? };
        for slot in nodes.into_iter().flat_map(|node| cue.cluster.nodes.slots_on(node)) {
            if self.component.is_empty() || self.component.iter().any(|component| **component == slot.component) {
                super::unmet(cue.cluster.check_ready(slot).await.with_context(|| format!("{slot} is not ready")))?;
                if slot.component == Component::Apiserver && cue.cluster.balancer.is_meant_to_serve(slot.node) {
                    super::unmet(cue.cluster.balancer.check_serving(slot.node).await)?;
                }
            }
        }
        Ok(())
    }
}
