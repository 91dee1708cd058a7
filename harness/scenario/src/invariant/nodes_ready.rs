//! `nodes-ready`: no kubelet is without a Ready Node for longer than `within`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use rollproof_core::value::{Period, Target};
use rollproof_core::yaml::At;

use super::{InvariantSettings, Observation};
use crate::driver::Capability;
use crate::validate::Walk;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NodesReady {
    #[serde(default = "Period::of_secs::<60>")]
    pub within: Period,
}

impl InvariantSettings for NodesReady {
    fn review(&self, walk: &mut Walk) {
        if walk.cluster.driver.has(Capability::Nodes) && !walk.cluster.driver.has_machines() {
            walk.target(&At { value: Target::Workers, at: walk.here });
        }
    }

    fn observation(&self) -> Option<Observation<'_>> {
        Some(Observation::Nodes)
    }
}
