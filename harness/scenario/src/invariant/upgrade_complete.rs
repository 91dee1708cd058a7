//! `upgrade-complete`: after each rollout every component is ready and itself reports the target version, and
//! all are still ready at the end.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use rollproof_core::value::Period;

use super::{InvariantSettings, Need, Observation};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct UpgradeComplete {
    pub within: Period,
}

impl Default for UpgradeComplete {
    fn default() -> Self {
        Self { within: Period::secs(600) }
    }
}

impl InvariantSettings for UpgradeComplete {
    fn needs(&self) -> Need {
        Need::Upgrade
    }

    fn observation(&self) -> Option<Observation<'_>> {
        Some(Observation::Readiness)
    }
}
