//! `controllers-progress`: a Deployment gets its pod, the pod is bound, and it is collected, each `within` the limit.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use rollproof_core::value::Period;

use super::{InvariantSettings, Observation};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ControllersProgress {
    #[serde(default = "Period::of_secs::<90>", deserialize_with = "Period::positive")]
    pub within: Period,
}

impl InvariantSettings for ControllersProgress {
    fn observation(&self) -> Option<Observation<'_>> {
        Some(Observation::Progress)
    }
}
