//! `probes-truthful`: no component says that it is ready, and fails at real work, for longer than `within`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use rollproof_core::value::Period;

use super::{InvariantSettings, Observation};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ProbesTruthful {
    #[serde(default = "Period::of_secs::<20>")]
    pub within: Period,
}

impl InvariantSettings for ProbesTruthful {
    fn observation(&self) -> Option<Observation<'_>> {
        Some(Observation::Probes)
    }
}
