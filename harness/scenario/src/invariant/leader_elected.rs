//! `leader-elected`: no lease goes unrenewed for longer than `within`, and none has two leaders.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use rollproof_core::value::Period;

use super::InvariantSettings;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct LeaderElected {
    pub within: Period,
}

impl Default for LeaderElected {
    fn default() -> Self {
        Self { within: Period::secs(60) }
    }
}

impl InvariantSettings for LeaderElected {}
