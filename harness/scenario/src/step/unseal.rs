//! The `unseal` step.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use rollproof_core::value::Period;

use super::StepSettings;
use crate::validate::Validator;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Unseal {
    /// How long to wait for Vault to answer.
    #[serde(default = "Period::of_secs::<60>", deserialize_with = "Period::positive")]
    pub timeout: Period,
}

impl StepSettings for Unseal {
    fn validate(&self, validator: &mut Validator) {
        validator.require_vault();
    }
}
