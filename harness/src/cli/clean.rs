//! `rollproof clean`.

use super::session::Session;
use super::{Failure, Output, Status};
use crate::engine::RunState;
use crate::run::forget_kept;
use crate::text::printable;

#[derive(serde::Serialize)]
struct Cleaned {
    id: String,
    removed: bool,
    note: String,
}

pub fn clean(named: &[String], dry_run: bool, output: Output) -> Result<Status, Failure> {
    let Session { runtime, venue } = Session::open(true)?;
    let mut runs = runtime.block_on(venue.engine()?.runs())?;
    runs.retain(|id, _| named.is_empty() || named.contains(id));
    let mut done = Vec::new();
    for (id, state) in runs {
        let (removed, note) = match state {
            RunState::Alive if named.is_empty() => (false, format!("left {id}: it is still running")),
            RunState::Elsewhere if named.is_empty() => {
                let help = format!("`rollproof clean {id}` removes it");
                (false, format!("left {id}: it was started elsewhere and may be running; {help}"))
            }
            _ if dry_run => (false, format!("would remove {id}")),
            _ => {
                runtime.block_on(venue.engine()?.sweep(&id))?;
                forget_kept(&id);
                (true, format!("removed {id}"))
            }
        };
        done.push(Cleaned { id, removed, note });
    }
    output.show(&serde_json::json!({"runs": done}), || match &done[..] {
        [] => "nothing to remove".to_owned(),
        all => all.iter().map(|run| printable(&run.note)).collect::<Vec<_>>().join("\n"),
    });
    Ok(Status::Held)
}
