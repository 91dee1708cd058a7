//! The part of a run to which an invariant is scoped.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use rollproof_core::value::{Name, Period};
use rollproof_core::yaml::{At, Position};

use crate::validate::Validator;

/// Steps are named by their `id`. A fault lasts until it is healed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Window {
    /// While the step with this `id` is under way.
    pub during: Option<At<Name>>,
    /// From that step's end.
    pub after: Option<At<Name>>,
    /// Up to that step's start.
    pub before: Option<At<Name>>,
    /// `from` and `to` both count from where the window would otherwise start.
    pub from: Period,
    pub to: Option<Period>,
}

impl Window {
    pub fn validate(&self, at: Position, validator: &mut Validator) {
        for id in [&self.during, &self.after, &self.before].into_iter().flatten() {
            validator.step_id(id, id.at, "step that is done", |step| step.is_enabled);
        }
        if self.during.is_some() && (self.after.is_some() || self.before.is_some()) {
            validator.report(at, "`during` sets both ends of the window", "remove `after` and `before`");
        }
        if self.to.is_some_and(|to| to <= self.from) {
            validator.report(at, "this window is empty", "make `to` later than `from`");
        }
    }
}
