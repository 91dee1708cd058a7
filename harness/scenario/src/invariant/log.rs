//! `log`: no more than `max` lines of the logs match, and no fewer than `min`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{InvariantSettings, Observation};
use crate::condition::Lines;
use crate::validate::{Validate, Validator};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LogHolds {
    #[serde(rename = "<rest>")]
    pub lines: Lines,
    /// At least this many lines must match.
    pub min: Option<usize>,
    /// At most this many may match. By default 0, unless there is a `min`.
    pub max: Option<usize>,
}

impl InvariantSettings for LogHolds {
    fn validate(&self, validator: &mut Validator) {
        self.lines.validate(validator);
        validator.invariant_targets(&self.lines.node);
        if self.min.zip(self.max).is_some_and(|(min, max)| min > max) {
            validator.report(validator.here, "`min` is above `max`", "swap them");
        }
    }

    fn observation(&self) -> Option<Observation<'_>> {
        Some(Observation::Log(&self.lines))
    }
}
