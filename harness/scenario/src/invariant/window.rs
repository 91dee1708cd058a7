//! The part of a run to which an invariant is scoped.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use rollproof_core::value::{Name, Period};
use rollproof_core::yaml::{At, Position};

use crate::validate::Walk;

/// Steps are named by their `id`. A fault lasts until it is healed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Window {
    pub during: Option<At<Name>>,
    pub after: Option<At<Name>>,
    pub before: Option<At<Name>>,
    /// Both count from where the window would otherwise start.
    pub from: Period,
    pub to: Option<Period>,
}

impl Window {
    pub fn review(&self, at: Position, walk: &mut Walk) {
        for id in [&self.during, &self.after, &self.before].into_iter().flatten() {
            walk.step_id(id, id.at, "step that is done", |step| step.is_wanted);
        }
        if self.during.is_some() && (self.after.is_some() || self.before.is_some()) {
            walk.refuse(at, "`during` sets both ends of the window", "remove `after` and `before`");
        }
        if self.to.is_some_and(|to| to <= self.from) {
            walk.refuse(at, "this window is empty", "make `to` later than `from`");
        }
    }
}
