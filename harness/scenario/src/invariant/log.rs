//! `log`: no more than `max` lines of the logs match, and no fewer than `min`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{InvariantSettings, Observation};
use crate::condition::Lines;
use crate::validate::{Validate, Walk};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LogHolds {
    #[serde(rename = "<rest>")]
    pub lines: Lines,
    pub min: Option<usize>,
    /// Zero, unless there is a `min`.
    pub max: Option<usize>,
}

impl InvariantSettings for LogHolds {
    fn review(&self, walk: &mut Walk) {
        self.lines.review(walk);
        walk.lasting_targets(&self.lines.node);
        if self.min.zip(self.max).is_some_and(|(min, max)| min > max) {
            walk.refuse(walk.here, "`min` is above `max`", "swap them");
        }
    }

    fn observation(&self) -> Option<Observation<'_>> {
        Some(Observation::Log(&self.lines))
    }
}
