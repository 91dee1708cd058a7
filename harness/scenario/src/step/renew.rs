//! The `renew-certificates` step.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use rollproof_core::value::Target;
use rollproof_core::yaml::At;

use super::StepSettings;
use crate::spec::Pace;
use crate::validate::Validator;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Renew {
    /// By default, every control plane and worker.
    #[serde(default)]
    pub node: Vec<At<Target>>,
    /// Also delete the certificates that components made for themselves.
    #[serde(default = "rollproof_core::value::yes")]
    pub self_signed: bool,
    /// With `false`, only write the certificates.
    #[serde(default = "rollproof_core::value::yes")]
    pub restart: bool,
    #[serde(rename = "<rest>")]
    pub pace: Pace,
}

impl StepSettings for Renew {
    fn validate(&self, validator: &mut Validator) {
        validator.rollouts += 1;
        validator.pace(self.pace);
        for target in &self.node {
            validator.target(target);
            if validator.cluster.side_nodes().any(|node| target.name() == Some(node)) {
                validator.report(
                    target.at,
                    format!("{} has nothing that expires", target.value),
                    "name a control plane or a worker",
                );
            }
        }
    }
}
