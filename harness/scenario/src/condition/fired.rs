//! `fired`: a fault is proved to have taken effect.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use rollproof_core::value::Name;
use rollproof_core::yaml::At;

use crate::validate::{StepOutline, Validate, Validator};

/// The fault's `id`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Fired(pub At<Name>);

impl Validate for Fired {
    fn validate(&self, validator: &mut Validator) {
        validator.step_id(&self.0, self.0.at, "fault", StepOutline::is_fault);
    }
}
