//! `rollproof clean`.

use anyhow::Result;
use clap::Args;

use rollproof_core::text::{cause, printable};
use rollproof_engine::docker::{Engine, RunState};
use rollproof_engine::image::Pruner;

use super::session::Session;
use super::{Failure, Output, Status};
use crate::run::forget_kept;

#[derive(Args)]
pub struct CleanArgs {
    /// Only these runs, even if they are alive
    #[arg(value_name = "RUN_ID")]
    runs: Vec<String>,
    /// Also remove the downloads, volumes and images that later runs would use again
    #[arg(long)]
    cache: bool,
    /// Only say what would be removed
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    output: Output,
}

#[derive(serde::Serialize)]
struct Cleaned {
    id: String,
    removed: bool,
    note: String,
}

pub fn clean(arguments: &CleanArgs) -> Result<Status, Failure> {
    let Session { runtime, environment } = Session::open(true)?;
    let runs = runtime.block_on(arguments.clean_runs(environment.engine()?))?;
    let cache = if arguments.cache { runtime.block_on(arguments.prune(environment.engine()?))? } else { Vec::new() };
    arguments.output.show(&serde_json::json!({"runs": runs, "cache": cache}), || {
        let notes: Vec<_> = runs.iter().chain(&cache).map(|one| printable(&one.note)).collect();
        if notes.is_empty() { "nothing to remove".to_owned() } else { notes.join("\n") }
    });
    Ok(Status::Held)
}

impl CleanArgs {
    async fn clean_runs(&self, engine: &Engine) -> Result<Vec<Cleaned>> {
        let (named, mut done) = (&self.runs, Vec::new());
        for (id, state) in engine.runs().await?.into_iter().filter(|(id, _)| named.is_empty() || named.contains(id)) {
            let (removed, note) = match state {
                RunState::Alive if named.is_empty() => (false, format!("left {id}: it is still running")),
                RunState::Elsewhere if named.is_empty() => {
                    let help = format!("`rollproof clean {id}` removes it");
                    (false, format!("left {id}: it was started elsewhere and may be running; {help}"))
                }
                _ if self.dry_run => (false, format!("would remove {id}")),
                _ => {
                    engine.sweep(&id).await?;
                    forget_kept(&id);
                    (true, format!("removed {id}"))
                }
            };
            done.push(Cleaned { id, removed, note });
        }
        Ok(done)
    }

    async fn prune(&self, engine: &Engine) -> Result<Vec<Cleaned>> {
        let pruner = Pruner::new(engine.docker.clone())?;
        let is_idle = engine.runs().await?.values().all(|state| *state == RunState::Over);
        let Some(pruner) = pruner.filter(|_| is_idle) else {
            let note = "left the cache: a run is using it".to_owned();
            return Ok(vec![Cleaned { id: "the cache".to_owned(), removed: false, note }]);
        };
        let mut done = Vec::new();
        for item in pruner.list().await? {
            let (removed, note) = match self.dry_run {
                true => (false, format!("would remove {item}")),
                false => match pruner.remove(&item).await {
                    Ok(()) => (true, format!("removed {item}")),
                    Err(error) => (false, format!("left {item}: {}", cause(&error))),
                },
            };
            done.push(Cleaned { id: item.to_string(), removed, note });
        }
        Ok(done)
    }
}
