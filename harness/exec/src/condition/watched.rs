//! `watched`: a watch has delivered something, or has ended.

use anyhow::{Result, bail, ensure};
use async_trait::async_trait;

use rollproof_cluster::secret::Secrets;
use rollproof_core::text::{brief, count};
use rollproof_scenario::condition::watched::Watched;

use super::{Evaluate, unmet};
use crate::context::{ClusterContext, WatchOutput};

fn check(watched: &Watched, seen: &WatchOutput, secrets: &Secrets) -> Result<()> {
    let (name, events) = (&watched.watch.value, count(seen.events, "event"));
    let state = seen.ended.as_ref().map_or("is open".to_owned(), |why| format!("has ended ({why})"));
    let fits = watched.ended.is_none_or(|ended| ended == seen.ended.is_some())
        && (watched.events.unwrap_or(0)..=watched.max_events.unwrap_or(usize::MAX)).contains(&seen.events);
    ensure!(fits, "the watch `{name}` {state}, and has delivered {events}");
    if let Some(pattern) = &watched.matches {
        let is_there = seen.lines.iter().any(|line| pattern.is_in(line));
        ensure!(is_there, "the watch `{name}` {state}, and none of its {events} matches `{pattern}`");
    }
    match watched.lacks.as_ref().and_then(|pattern| seen.lines.iter().find(|line| pattern.is_in(line))) {
        Some(line) => bail!("the watch `{name}` delivered {}", brief(&secrets.hide_in_answer(line), 200)),
        None => Ok(()),
    }
}

#[async_trait(?Send)]
impl Evaluate for Watched {
    async fn holds(&self, ctx: &ClusterContext) -> Result<()> {
        ctx.runner.background.outputs(&self.watch)?.iter().try_for_each(|output| {
            let seen = output.lock();
            ensure!(!seen.has_forgotten || !self.reads_lines(), "the watch has delivered too much to keep and match");
            unmet(check(self, &seen, ctx.cluster.recorder.secrets()))
        })
    }
}
