//! `timing`: a step takes no longer than `max` and no less than `min`, or so does the way from one step to another.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use rollproof_core::value::{Name, Period};
use rollproof_core::yaml::At;

use super::InvariantSettings;
use crate::validate::Validator;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Timing {
    /// The `id` of the step whose end stops the clock. A fault ends, for this, when it is in place.
    pub of: At<Name>,
    /// The `id` of the step whose end starts the clock. By default, the start of `of` does.
    pub since: Option<At<Name>>,
    pub max: Option<Period>,
    pub min: Option<Period>,
}

impl InvariantSettings for Timing {
    fn validate(&self, validator: &mut Validator) {
        self.since
            .iter()
            .chain([&self.of])
            .for_each(|id| validator.step_id(id, id.at, "step that is done", |step| step.is_enabled));
        match (self.min, self.max) {
            (None, None) => validator.report_missing(validator.here, "this timing has no bound", "add `min` or `max`"),
            (Some(min), Some(max)) if min > max => {
                validator.report(validator.here, "`min` is above `max`", "swap them")
            }
            _ => {}
        }
    }

    fn can_recover(&self) -> bool {
        false
    }
}
