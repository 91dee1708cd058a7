//! `no-lost-writes`: every acknowledged write is there at the end.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::InvariantSettings;
use crate::validate::Validator;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct NoLostWrites {
    pub max_lost: usize,
}

impl InvariantSettings for NoLostWrites {
    fn validate(&self, validator: &mut Validator) {
        if validator.outline.quiet {
            validator.report(
                validator.here,
                "with `quiet`, the observers make no writes to lose",
                "use `linearizable`",
            );
        }
    }

    fn can_recover(&self) -> bool {
        false
    }
}
