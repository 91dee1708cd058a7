//! `no-crash-loop`: no component exits unasked more than `maxExits` times in `per`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use rollproof_core::value::Period;

use super::InvariantSettings;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct NoCrashLoop {
    pub max_exits: usize,
    #[serde(deserialize_with = "Period::positive")]
    pub per: Period,
}

impl Default for NoCrashLoop {
    fn default() -> Self {
        Self { max_exits: 2, per: Period::secs(300) }
    }
}

impl InvariantSettings for NoCrashLoop {}
