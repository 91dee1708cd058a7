//! `ready`: components say that they are ready.

use anyhow::{Context, Result};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Test;
use crate::component::Component;
use crate::plan::Walk;
use crate::step::Cue;
use crate::value::Target;
use crate::yaml::At;

/// Without `node` or `component`, every one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename = "<short>", deny_unknown_fields, default)]
#[schemars(rename = "Ready", extend("x-short" = true))]
pub struct Ready {
    node: Vec<At<Target>>,
    component: Vec<At<Component>>,
}

#[async_trait(?Send)]
impl Test for Ready {
    fn review(&self, walk: &mut Walk) {
        self.node.iter().for_each(|target| walk.target(target));
        self.component.iter().for_each(|component| walk.runs_process(&self.node, **component, component.at));
    }

    async fn holds(&self, cue: &Cue) -> Result<()> {
        let nodes = if self.node.is_empty() { cue.cluster.nodes() } else { cue.resolve(&self.node).await? };
        for slot in nodes.into_iter().flat_map(|node| cue.cluster.slots_on(node)) {
            if self.component.is_empty() || self.component.iter().any(|component| **component == slot.component) {
                super::unmet(cue.cluster.check_ready(slot).await.with_context(|| format!("{slot} is not ready")))?;
                if slot.component == Component::Apiserver && cue.cluster.balancer().is_meant_to_serve(slot.node) {
                    super::unmet(cue.cluster.balancer().check_serving(slot.node).await)?;
                }
            }
        }
        Ok(())
    }
}
