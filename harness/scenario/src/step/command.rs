//! The `command` step.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::StepSettings;
use crate::condition::Command;
use crate::validate::{Validate, Validator};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CommandStep(pub Command);

impl StepSettings for CommandStep {
    fn validate(&self, validator: &mut Validator) {
        self.0.validate(validator);
    }
}
