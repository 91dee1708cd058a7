//! `certs-valid`: every certificate that is served or presented is valid on its holder's clock, with a `margin`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use rollproof_core::value::Period;

use super::{InvariantSettings, Observation};

/// In seconds.
pub const DAY: u64 = 86_400;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CertsValid {
    /// How long each must have left.
    #[serde(default = "Period::of_secs::<{ 7 * DAY }>")]
    pub margin: Period,
    /// How long one may fall short of that at a stretch.
    #[serde(default)]
    pub within: Period,
}

impl InvariantSettings for CertsValid {
    fn observation(&self) -> Option<Observation<'_>> {
        Some(Observation::Certificates)
    }
}
