//! `object`: a Kubernetes object is as wanted.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use rollproof_core::value::Period;

use super::{InvariantSettings, Observation};
use crate::condition::Object;
use crate::validate::{Validate, Walk};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ObjectHolds {
    /// Not at the top, where `name` is the invariant's own.
    pub of: Object,
    /// How long it may differ at a stretch.
    #[serde(default)]
    pub within: Period,
    #[serde(default = "Period::of_secs::<1>", deserialize_with = "Period::pace")]
    pub every: Period,
}

impl InvariantSettings for ObjectHolds {
    fn review(&self, walk: &mut Walk) {
        self.of.review(walk);
    }

    fn observation(&self) -> Option<Observation<'_>> {
        Some(Observation::Object(&self.of, self.every))
    }
}
