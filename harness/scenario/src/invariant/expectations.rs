//! `expectations`: each `expect` step found what it expects.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use rollproof_core::value::Name;
use rollproof_core::yaml::At;

use super::InvariantSettings;
use crate::validate::{Leaves, StepOutline, Walk};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename = "<short>", deny_unknown_fields, default)]
#[schemars(rename = "Expectations", extend("x-short" = true))]
pub struct Expectations {
    /// The ids of the steps. By default, all.
    pub of: Vec<At<Name>>,
}

impl Expectations {
    pub fn covers(&self, id: Option<&Name>) -> bool {
        self.of.is_empty() || self.of.iter().any(|own| Some(&own.value) == id)
    }
}

impl InvariantSettings for Expectations {
    fn review(&self, walk: &mut Walk) {
        let is_expectation = |step: &StepOutline| step.leaves == Leaves::Expectation;
        self.of.iter().for_each(|id| walk.step_id(id, id.at, "`expect`", is_expectation));
        if !walk.outline.steps.iter().any(is_expectation) {
            walk.miss(walk.here, "there is no `expect` step to judge", "add one, or remove this");
        }
    }

    fn can_recover(&self) -> bool {
        false
    }
}
