//! Steps that ask one question, and fail unless they get the answer that is expected.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::StepSettings;
use crate::condition::Request;
use crate::validate::{StepOutput, Validate, Validator};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RequestStep(pub Request);

impl StepSettings for RequestStep {
    fn output(&self) -> StepOutput {
        StepOutput::Response
    }

    fn validate(&self, validator: &mut Validator) {
        self.0.validate(validator);
    }
}

/// A condition that stands as a step.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Once<T>(pub T);

impl<T: Validate> StepSettings for Once<T> {
    fn output(&self) -> StepOutput {
        StepOutput::Result
    }

    fn validate(&self, validator: &mut Validator) {
        self.0.validate(validator);
    }
}
