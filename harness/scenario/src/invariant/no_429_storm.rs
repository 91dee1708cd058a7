//! `no-429-storm`: no apiserver answers 429 to more than `maxShare` of requests for longer than `maxDuration`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use rollproof_core::value::{Period, Share};

use super::InvariantSettings;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct No429Storm {
    pub max_share: Share,
    pub max_duration: Period,
}

impl Default for No429Storm {
    fn default() -> Self {
        Self { max_share: Share::percent(10), max_duration: Period::secs(10) }
    }
}

impl InvariantSettings for No429Storm {}
