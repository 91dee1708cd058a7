//! `api-available`: no outage through the balancer is longer than `maxOutage`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use rollproof_core::value::Period;

use super::InvariantSettings;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct ApiAvailable {
    pub max_outage: Period,
    /// How many requests may fail. By default, any number.
    pub max_failed: Option<usize>,
}

impl Default for ApiAvailable {
    fn default() -> Self {
        Self { max_outage: Period::secs(5), max_failed: None }
    }
}

impl InvariantSettings for ApiAvailable {}
