//! The `command` step.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::StepSettings;
use crate::condition::Command;
use crate::validate::{Validate, Walk};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CommandStep(pub Command);

impl StepSettings for CommandStep {
    fn review(&self, walk: &mut Walk) {
        self.0.review(walk);
    }
}
