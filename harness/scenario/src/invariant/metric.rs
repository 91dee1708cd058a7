//! `metric`: a component's own metric stays within bounds.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use rollproof_core::value::Period;

use super::{InvariantSettings, Observation};
use crate::condition;
use crate::validate::{Validate, Validator};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MetricHolds {
    #[serde(rename = "<rest>")]
    pub metric: condition::Metric,
    /// How long it may fail at a stretch.
    #[serde(default)]
    pub within: Period,
    #[serde(default = "Period::of_secs::<2>", deserialize_with = "Period::pace")]
    pub every: Period,
}

impl InvariantSettings for MetricHolds {
    fn validate(&self, validator: &mut Validator) {
        self.metric.validate(validator);
        validator.invariant_targets(&self.metric.node);
    }

    fn observation(&self) -> Option<Observation<'_>> {
        Some(Observation::Metric(&self.metric, self.every))
    }
}
