//! What goes on after its step has ended: watches and renewals. And the steps that pause and close them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use rollproof_core::value::Name;
use rollproof_core::yaml::At;

use super::StepSettings;
use crate::validate::{StepOutline, StepOutput, Validator};

/// A watch's `id`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SetReading<const READS: bool>(pub At<Name>);

impl<const READS: bool> StepSettings for SetReading<READS> {
    fn validate(&self, validator: &mut Validator) {
        validator.step_id(&self.0, self.0.at, "watch", StepOutline::is_watch);
    }
}

/// The `id` of a watch, or of a renewal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Close(pub At<Name>);

impl StepSettings for Close {
    fn validate(&self, validator: &mut Validator) {
        let goes_on = |step: &StepOutline| step.is_watch() || step.output == StepOutput::Renewal;
        validator.step_id(&self.0, self.0.at, "watch or renewal", goes_on);
    }
}
