//! `probes-pass`: no probe of a node agent fails for longer than `within`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use rollproof_core::value::Period;

use super::{InvariantSettings, Observation};
use crate::validate::Validator;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ProbesPass {
    #[serde(default = "Period::of_secs::<30>")]
    pub within: Period,
}

impl InvariantSettings for ProbesPass {
    fn validate(&self, validator: &mut Validator) {
        validator.needs.node_agents = true;
    }

    fn observation(&self) -> Option<Observation<'_>> {
        Some(Observation::NodeProbes)
    }
}
