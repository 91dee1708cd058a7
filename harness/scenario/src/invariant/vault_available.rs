//! `vault-available`: Vault is never sealed, or unable to sign, for longer than `within`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use rollproof_core::value::Period;

use super::{InvariantSettings, Observation};
use crate::validate::Walk;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct VaultAvailable {
    #[serde(default = "Period::of_secs::<60>")]
    pub within: Period,
}

impl InvariantSettings for VaultAvailable {
    fn review(&self, walk: &mut Walk) {
        walk.vault();
    }

    fn observation(&self) -> Option<Observation<'_>> {
        Some(Observation::Vault)
    }
}
