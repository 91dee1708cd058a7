//! `nodes-ready`: no kubelet is without a Ready Node for longer than `within`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Observation, Settings};
use crate::plan::Walk;
use crate::scenario::DriverName;
use crate::value::{Period, Target};
use crate::yaml::At;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NodesReady {
    #[serde(default = "Period::of_secs::<60>")]
    pub within: Period,
}

impl Settings for NodesReady {
    fn review(&self, walk: &mut Walk) {
        if walk.scenario.cluster.driver == DriverName::Native {
            walk.target(&At { value: Target::Workers, at: walk.here });
        }
    }

    fn observation(&self) -> Option<Observation<'_>> {
        Some(Observation::Nodes)
    }
}
