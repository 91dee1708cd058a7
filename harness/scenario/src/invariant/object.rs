//! `object`: a Kubernetes object is as wanted.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use rollproof_core::value::Period;

use super::{InvariantSettings, Observation};
use crate::condition::Object;
use crate::validate::{Validate, Validator};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ObjectHolds {
    /// The fields of the `object` condition.
    pub of: Object,
    /// How long it may differ at a stretch.
    #[serde(default)]
    pub within: Period,
    #[serde(default = "Period::of_secs::<1>", deserialize_with = "Period::pace")]
    pub every: Period,
}

impl InvariantSettings for ObjectHolds {
    fn validate(&self, validator: &mut Validator) {
        self.of.validate(validator);
    }

    fn observation(&self) -> Option<Observation<'_>> {
        Some(Observation::Object(&self.of, self.every))
    }
}
