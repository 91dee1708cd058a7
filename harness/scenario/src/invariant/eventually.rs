//! `eventually`, which gives an invariant time to come true.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use rollproof_core::value::Period;

/// Violations are forgiven if they are over `within` this time, and none follows for `stable`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename = "<short>", deny_unknown_fields)]
#[schemars(rename = "Eventually", extend("x-short" = true))]
pub struct Eventually {
    /// Violations must end within this time.
    pub within: Period,
    /// The invariant must then hold for at least this long.
    #[serde(default = "Period::of_secs::<5>")]
    pub stable: Period,
}
