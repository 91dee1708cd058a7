//! Steps that wait, and steps that hold other steps.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use rollproof_core::value::{Name, Period};
use rollproof_core::yaml::At;

use super::{Step, StepSettings, validate_steps};
use crate::condition::Condition;
use crate::validate::{StepOutline, Validator};

const MOST_ROUNDS: u32 = 10_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Observe(pub Period);

impl StepSettings for Observe {}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Wait {
    #[serde(rename = "<kind>")]
    pub condition: Condition,
    #[serde(default = "Period::of_secs::<120>", deserialize_with = "Period::positive")]
    pub within: Period,
    /// The step from whose start log lines count. By default, the one before.
    pub since: Option<At<Name>>,
}

impl StepSettings for Wait {
    fn validate(&self, validator: &mut Validator) {
        self.condition.validate_since(self.since.as_ref(), validator);
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Repeat {
    pub times: At<u32>,
    pub steps: Vec<At<Step>>,
}

impl StepSettings for Repeat {
    fn validate(&self, validator: &mut Validator) {
        if *self.times > MOST_ROUNDS {
            return validator.report(self.times.at, "that is too many rounds", format!("use at most {MOST_ROUNDS}"));
        }
        // A round that leaves the layout as it found it stands for all that follow.
        for _ in 0..*self.times {
            let before = validator.layout.clone();
            validate_steps(&self.steps, validator);
            if validator.layout == before || !validator.is_valid() {
                break;
            }
        }
    }

    fn parts(&self) -> Vec<&At<Step>> {
        self.steps.iter().collect()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Sequence(pub Vec<At<Step>>);

impl StepSettings for Sequence {
    fn validate(&self, validator: &mut Validator) {
        validate_steps(&self.0, validator);
    }

    fn parts(&self) -> Vec<&At<Step>> {
        self.0.iter().collect()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Parallel(pub Vec<At<Step>>);

impl StepSettings for Parallel {
    fn validate(&self, validator: &mut Validator) {
        let was_order_unknown = std::mem::replace(&mut validator.is_order_unknown, true);
        validate_steps(&self.0, validator);
        validator.is_order_unknown = was_order_unknown;
    }

    fn parts(&self) -> Vec<&At<Step>> {
        self.0.iter().collect()
    }
}

/// The ids of the faults to undo. Without any, all.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Heal(pub Vec<At<Name>>);

impl StepSettings for Heal {
    fn validate(&self, validator: &mut Validator) {
        self.0.iter().for_each(|id| validator.step_id(id, id.at, "fault", StepOutline::is_fault));
    }
}
