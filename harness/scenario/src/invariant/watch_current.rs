//! `watch-current`: each observed watch delivers a marker `within` the limit, or ends so that its client can reconnect.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use rollproof_core::history::Protocol;
use rollproof_core::value::Period;

use super::{InvariantSettings, Observation};
use crate::validate::Validator;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct WatchCurrent {
    #[serde(deserialize_with = "Period::positive")]
    pub within: Period,
    /// By default, both.
    pub protocols: Vec<Protocol>,
}

impl Default for WatchCurrent {
    fn default() -> Self {
        // HTTP/2's pings end a dead connection after 45 s.
        Self { within: Period::secs(60), protocols: Protocol::ALL.into() }
    }
}

impl InvariantSettings for WatchCurrent {
    fn validate(&self, validator: &mut Validator) {
        if self.protocols.is_empty() {
            validator.report_missing(validator.here, "`protocols` names none", "use http1, http2 or both");
        }
    }

    fn observation(&self) -> Option<Observation<'_>> {
        Some(Observation::Markers)
    }
}
