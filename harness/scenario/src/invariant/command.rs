//! `command`: a command in a node keeps ending as expected.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use rollproof_core::value::Period;

use super::{InvariantSettings, Observation};
use crate::condition::Command;
use crate::validate::{Validate, Validator};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CommandHolds {
    #[serde(rename = "<rest>")]
    pub command: Command,
    /// How long it may fail at a stretch.
    #[serde(default)]
    pub within: Period,
    #[serde(default = "Period::of_secs::<1>", deserialize_with = "Period::pace")]
    pub every: Period,
}

impl InvariantSettings for CommandHolds {
    fn validate(&self, validator: &mut Validator) {
        self.command.validate(validator);
        validator.invariant_targets(&self.command.node);
    }

    fn observation(&self) -> Option<Observation<'_>> {
        Some(Observation::Command(&self.command, self.every))
    }
}
