//! `api-available`: no outage through the balancer is longer than `maxOutage`, and few requests fail.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use rollproof_core::value::{Period, Share};

use super::InvariantSettings;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct ApiAvailable {
    pub max_outage: Period,
    /// How many requests may fail. By default, any number.
    pub max_failed: Option<usize>,
    /// The share of one client's requests that may fail, over any period of a minute or more in which three outages of
    /// `maxOutage` stay within it.
    pub max_failed_share: Share,
}

impl Default for ApiAvailable {
    fn default() -> Self {
        Self { max_outage: Period::secs(5), max_failed: None, max_failed_share: Share::percent(10) }
    }
}

impl InvariantSettings for ApiAvailable {}
