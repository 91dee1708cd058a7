//! `watched`: a watch has delivered something, or has ended.

use anyhow::{Result, bail, ensure};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Test, unmet};
use crate::plan::Walk;
use crate::step::{Cue, Seen, Step};
use crate::text::{brief, count};
use crate::value::{Name, Pattern};
use crate::yaml::At;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(rename = "WatchedCondition")]
pub struct Watched {
    /// The `id` of a `watch` or an `etcd-watch`.
    watch: At<Name>,
    /// At least this many.
    events: Option<usize>,
    max_events: Option<usize>,
    matches: Option<Pattern>,
    lacks: Option<Pattern>,
    ended: Option<bool>,
}

impl Watched {
    fn check(&self, seen: &Seen) -> Result<()> {
        let (name, events) = (&self.watch.value, count(seen.events, "event"));
        let state = seen.ended.as_ref().map_or("is open".to_owned(), |why| format!("has ended ({why})"));
        let fits = self.ended.is_none_or(|ended| ended == seen.ended.is_some())
            && (self.events.unwrap_or(0)..=self.max_events.unwrap_or(usize::MAX)).contains(&seen.events);
        ensure!(fits, "the watch `{name}` {state}, and has delivered {events}");
        if let Some(pattern) = &self.matches {
            let is_there = seen.lines.iter().any(|line| pattern.is_in(line));
            ensure!(is_there, "the watch `{name}` {state}, and none of its {events} matches `{pattern}`");
        }
        match self.lacks.as_ref().and_then(|pattern| seen.lines.iter().find(|line| pattern.is_in(line))) {
            Some(line) => bail!("the watch `{name}` delivered {}", brief(line, 200)),
            None => Ok(()),
        }
    }
}

#[async_trait(?Send)]
impl Test for Watched {
    fn review(&self, walk: &mut Walk) {
        walk.step_id(&self.watch, self.watch.at, "watch", Step::is_watch);
        if self.events.or(self.max_events).is_none() && self.ended.is_none() && !self.reads_lines() {
            walk.miss(walk.here, "this asks nothing of the watch", "add `events`, `matches` or `ended`");
        }
    }

    async fn holds(&self, cue: &Cue) -> Result<()> {
        cue.director.open.taps(&self.watch)?.iter().try_for_each(|tap| {
            let seen = tap.lock();
            ensure!(!seen.has_forgotten || !self.reads_lines(), "the watch has delivered too much to keep and match");
            unmet(self.check(&seen))
        })
    }
}

impl Watched {
    fn reads_lines(&self) -> bool {
        self.matches.is_some() || self.lacks.is_some()
    }
}
