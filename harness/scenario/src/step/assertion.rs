//! Steps that assert a condition. `guard` checks a precondition, and `expect` is judged by an invariant.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use rollproof_core::value::{Name, Period};
use rollproof_core::yaml::At;

use super::StepSettings;
use crate::condition::Condition;
use crate::validate::{StepOutput, Validator};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Guard {
    #[serde(rename = "<kind>")]
    pub condition: Condition,
    #[serde(default = "Period::of_secs::<10>", deserialize_with = "Period::positive")]
    pub within: Period,
    /// The step from whose start log lines count. By default, the first.
    pub since: Option<At<Name>>,
}

impl StepSettings for Guard {
    fn validate(&self, validator: &mut Validator) {
        self.condition.validate_since(self.since.as_ref(), validator);
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Expect {
    #[serde(rename = "<kind>")]
    pub condition: Condition,
    /// How long it may take to be met. By default it is asked once.
    #[serde(default)]
    pub within: Period,
    /// How long it must then stay met, checked 5 times a second.
    #[serde(default)]
    pub throughout: Period,
    /// The step from whose start log lines count. By default, the one before.
    pub since: Option<At<Name>>,
}

impl StepSettings for Expect {
    fn output(&self) -> StepOutput {
        StepOutput::Expectation
    }

    fn validate(&self, validator: &mut Validator) {
        self.condition.validate_since(self.since.as_ref(), validator);
        if matches!(self.condition, Condition::Log(_)) && !self.throughout.0.is_zero() {
            validator.report(validator.here, "a line that was printed stays printed", "remove `throughout`");
        }
        validator.expectations.push((validator.here, validator.current_step.clone()));
    }
}
