//! The `renew-certificates` step.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use rollproof_core::value::Target;
use rollproof_core::yaml::At;

use super::StepSettings;
use crate::spec::Pace;
use crate::validate::Walk;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Renew {
    /// By default, every control plane and worker.
    #[serde(default)]
    pub node: Vec<At<Target>>,
    /// Whether those that components made for themselves are deleted too.
    #[serde(default = "rollproof_core::value::yes")]
    pub self_signed: bool,
    #[serde(default = "rollproof_core::value::yes")]
    pub restart: bool,
    #[serde(rename = "<rest>")]
    pub pace: Pace,
}

impl StepSettings for Renew {
    fn review(&self, walk: &mut Walk) {
        walk.rollouts += 1;
        walk.pace(self.pace);
        for target in &self.node {
            walk.target(target);
            if walk.cluster.side_nodes().any(|node| target.name() == Some(node)) {
                walk.refuse(
                    target.at,
                    format!("{} has nothing that expires", target.value),
                    "name a control plane or a worker",
                );
            }
        }
    }
}
