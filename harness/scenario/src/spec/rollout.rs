//! How a rollout goes about its work.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use rollproof_core::value::Period;

/// How long a rollout, or one phase of it, waits.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Pace {
    pub stop_timeout: Option<Period>,
    #[serde(deserialize_with = "Period::positive")]
    pub timeout: Period,
    /// A control plane is ready only when its node agent's probes pass.
    pub wait_for_probes: bool,
}

impl Default for Pace {
    fn default() -> Self {
        Self { stop_timeout: None, timeout: Period::secs(180), wait_for_probes: false }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Strategy {
    InPlace,
    Replace,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum OnFailure {
    Stop,
    RollBack,
}
