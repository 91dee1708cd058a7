//! The `unseal` step.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use rollproof_core::value::Period;

use super::StepSettings;
use crate::validate::Walk;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Unseal {
    /// Vault may be starting.
    #[serde(default = "Period::of_secs::<60>", deserialize_with = "Period::positive")]
    pub timeout: Period,
}

impl StepSettings for Unseal {
    fn review(&self, walk: &mut Walk) {
        walk.vault();
    }
}
