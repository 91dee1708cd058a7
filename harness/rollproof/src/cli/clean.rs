//! `rollproof clean`.

use anyhow::Result;
use clap::Args;

use rollproof_core::text::{cause, printable, suggestion};
use rollproof_engine::docker::{Engine, RunState};
use rollproof_engine::image::Pruner;
use rollproof_scenario::Mistakes;

use super::session::Session;
use super::{Failure, Output, Status};
use crate::run::forget_kept;

#[derive(Args)]
pub struct CleanArgs {
    /// Only these runs, even if they are alive or kept
    #[arg(value_name = "RUN_ID")]
    runs: Vec<String>,
    /// Also remove the clusters that --keep and --pause-at left up
    #[arg(long)]
    kept: bool,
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
    async fn clean_runs(&self, engine: &Engine) -> Result<Vec<Cleaned>, Failure> {
        let (named, all, mut done) = (&self.runs, engine.runs().await?, Vec::new());
        if let Some(unknown) = named.iter().find(|id| !all.contains_key(*id)) {
            let help = suggestion(unknown, &Vec::from_iter(all.keys().map(String::as_str)));
            return Err(Mistakes::one(format!("the engine has nothing of a run `{unknown}`\n  help: {help}")).into());
        }
        for (id, state) in all.into_iter().filter(|(id, _)| named.is_empty() || named.contains(id)) {
            let (removed, note) = match state {
                RunState::Alive if named.is_empty() => (false, format!("left {id}: it is still running")),
                RunState::Elsewhere if named.is_empty() => {
                    let help = format!("`rollproof clean {id}` removes it");
                    (false, format!("left {id}: it was started elsewhere and may be running; {help}"))
                }
                RunState::Kept if named.is_empty() && !self.kept => {
                    (false, format!("left {id}: it was kept; `rollproof clean {id}` removes it"))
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
        let is_idle = engine.runs().await?.values().all(|state| matches!(state, RunState::Over | RunState::Kept));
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
