//! `watched`: a watch has delivered something, or has ended.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use rollproof_core::value::{Name, Pattern};
use rollproof_core::yaml::At;

use crate::validate::{StepOutline, Validate, Walk};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(rename = "WatchedCondition")]
pub struct Watched {
    /// The `id` of a `watch` or an `etcd-watch`.
    pub watch: At<Name>,
    /// At least this many.
    pub events: Option<usize>,
    pub max_events: Option<usize>,
    pub matches: Option<Pattern>,
    pub lacks: Option<Pattern>,
    pub ended: Option<bool>,
}

impl Validate for Watched {
    fn review(&self, walk: &mut Walk) {
        walk.step_id(&self.watch, self.watch.at, "watch", StepOutline::is_watch);
        if self.events.or(self.max_events).is_none() && self.ended.is_none() && !self.reads_lines() {
            walk.miss(walk.here, "this asks nothing of the watch", "add `events`, `matches` or `ended`");
        }
    }
}

impl Watched {
    pub fn reads_lines(&self) -> bool {
        self.matches.is_some() || self.lacks.is_some()
    }
}
