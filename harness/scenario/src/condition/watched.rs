//! `watched`: a watch has delivered something, or has ended.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use rollproof_core::value::{Name, Pattern};
use rollproof_core::yaml::At;

use crate::validate::{StepOutline, Validate, Validator};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(rename = "WatchedCondition")]
pub struct Watched {
    /// The `id` of a `watch` or an `etcd-watch`.
    pub watch: At<Name>,
    /// It has delivered at least this many. Bookmarks, progress notifications and errors do not count.
    pub events: Option<usize>,
    /// It has delivered at most this many.
    pub max_events: Option<usize>,
    /// Some line that it delivered matches.
    pub matches: Option<Pattern>,
    /// No line that it delivered matches.
    pub lacks: Option<Pattern>,
    /// It has ended or, with `false`, has not.
    pub ended: Option<bool>,
}

impl Validate for Watched {
    fn validate(&self, validator: &mut Validator) {
        validator.step_id(&self.watch, self.watch.at, "watch", StepOutline::is_watch);
        if self.events.or(self.max_events).is_none() && self.ended.is_none() && !self.reads_lines() {
            validator.report_missing(
                validator.here,
                "this asks nothing of the watch",
                "add `events`, `matches` or `ended`",
            );
        }
    }
}

impl Watched {
    pub fn reads_lines(&self) -> bool {
        self.matches.is_some() || self.lacks.is_some()
    }
}
