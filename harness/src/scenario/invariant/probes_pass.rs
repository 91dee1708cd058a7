//! `probes-pass`: no probe of a node agent fails for longer than `within`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Observation, Settings};
use crate::plan::Walk;
use crate::value::Period;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ProbesPass {
    #[serde(default = "Period::of_secs::<30>")]
    pub within: Period,
}

impl Settings for ProbesPass {
    fn review(&self, walk: &mut Walk) {
        walk.needs.node_agents = true;
    }

    fn observation(&self) -> Option<Observation<'_>> {
        Some(Observation::NodeProbes)
    }
}
