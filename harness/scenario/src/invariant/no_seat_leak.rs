//! `no-seat-leak`: no Priority and Fairness seat is held for longer than `within` by a request that never finishes.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use rollproof_core::value::Period;

use super::{InvariantSettings, Observation};

/// An honest request may hang for as long as the apiserver lets it, which is 60 s by default.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NoSeatLeak {
    /// Keep it above the apiserver's `--request-timeout`, which is 60 s by default.
    #[serde(default = "Period::of_secs::<70>")]
    pub within: Period,
}

impl InvariantSettings for NoSeatLeak {
    fn observation(&self) -> Option<Observation<'_>> {
        Some(Observation::Seats)
    }
}
