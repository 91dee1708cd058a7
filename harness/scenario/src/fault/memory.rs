//! `limit-memory`: a node has only so much memory.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use rollproof_core::yaml::At;

use super::FaultSettings;
use super::node::Nodes;
use crate::validate::Validator;

/// The node's supervisor must outlive its components.
const LEAST_MIB: u32 = 64;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LimitMemory {
    #[serde(rename = "<rest>")]
    pub nodes: Nodes,
    /// For all its processes and its disk together. It has no swap.
    pub mib: At<u32>,
}

impl FaultSettings for LimitMemory {
    fn validate(&self, validator: &mut Validator) {
        validator.targets(&self.nodes.node);
        validator.needs.limits_memory = true;
        if *self.mib < LEAST_MIB {
            validator.report(self.mib.at, "no node runs in that", format!("give it at least {LEAST_MIB} MiB"));
        }
        validator.reject_images(&self.nodes.node, "the memory of an image is");
    }
}
