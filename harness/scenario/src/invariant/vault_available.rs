//! `vault-available`: Vault is never sealed, or unable to sign, for longer than `within`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use rollproof_core::value::Period;

use super::{InvariantSettings, Observation};
use crate::validate::Validator;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct VaultAvailable {
    #[serde(default = "Period::of_secs::<60>")]
    pub within: Period,
}

impl InvariantSettings for VaultAvailable {
    fn validate(&self, validator: &mut Validator) {
        validator.require_vault();
    }

    fn observation(&self) -> Option<Observation<'_>> {
        Some(Observation::Vault)
    }
}
