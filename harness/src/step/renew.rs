//! The `renew-certificates` step.

use anyhow::Result;
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Act, Cue};
use crate::plan::Walk;
use crate::rollout::Rollout;
use crate::scenario::Pace;
use crate::value::Target;
use crate::yaml::At;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Renew {
    /// By default, every control plane and worker.
    #[serde(default)]
    node: Vec<At<Target>>,
    /// Whether those that components made for themselves are deleted too.
    #[serde(default = "crate::value::yes")]
    self_signed: bool,
    #[serde(default = "crate::value::yes")]
    restart: bool,
    #[serde(rename = "<rest>")]
    pace: Pace,
}

#[async_trait(?Send)]
impl Act for Renew {
    fn review(&self, walk: &mut Walk) {
        walk.rollouts += 1;
        walk.pace(self.pace);
        for target in &self.node {
            walk.target(target);
            if walk.scenario.cluster.side_nodes().any(|node| target.name() == Some(node)) {
                walk.refuse(
                    target.at,
                    format!("{} has nothing that expires", target.value),
                    "name a control plane or a worker",
                );
            }
        }
    }

    async fn perform(&self, cue: &Cue) -> Result<()> {
        let nodes = if self.node.is_empty() {
            Vec::from_iter(cue.cluster.layout().nodes())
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
