//! `expectations`: each `expect` step found what it expects.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use rollproof_core::value::Name;
use rollproof_core::yaml::At;

use super::InvariantSettings;
use crate::validate::{StepOutline, StepOutput, Validator};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename = "<short>", deny_unknown_fields, default)]
#[schemars(rename = "Expectations", extend("x-short" = true))]
pub struct Expectations {
    /// The ids of the `expect` steps. By default, all.
    pub of: Vec<At<Name>>,
}

impl Expectations {
    pub fn covers(&self, id: Option<&Name>) -> bool {
        self.of.is_empty() || self.of.iter().any(|listed| Some(&listed.value) == id)
    }
}

impl InvariantSettings for Expectations {
    fn validate(&self, validator: &mut Validator) {
        let is_expectation = |step: &StepOutline| step.output == StepOutput::Expectation;
        self.of.iter().for_each(|id| validator.step_id(id, id.at, "`expect`", is_expectation));
        if !validator.outline.steps.iter().any(is_expectation) {
            validator.report_missing(validator.here, "there is no `expect` step to judge", "add one, or remove this");
        }
    }

    fn can_recover(&self) -> bool {
        false
    }
}
