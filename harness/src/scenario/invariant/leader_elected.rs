//! `leader-elected`: no lease goes unrenewed for longer than `within`, and none has two leaders.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::InvariantSettings;
use crate::value::Period;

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
