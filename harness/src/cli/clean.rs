//! `rollproof clean`.

use super::session::Session;
use super::{Failure, Status, say};
use crate::engine::RunState;
use crate::run::forget_kept;
use crate::text::printable;

pub fn clean(named: &[String], dry_run: bool) -> Result<Status, Failure> {
    let Session { runtime, venue } = Session::open(true)?;
    let mut runs = runtime.block_on(venue.engine()?.runs())?;
    runs.retain(|id, _| named.is_empty() || named.contains(id));
    if runs.is_empty() {
        say("nothing to remove");
    }
    for (id, state) in runs {
        let note = match state {
            RunState::Alive if named.is_empty() => format!("left {id}: it is still running"),
            RunState::Elsewhere if named.is_empty() => {
                format!("left {id}: it was started elsewhere and may be running; `rollproof clean {id}` removes it")
            }
            _ if dry_run => format!("would remove {id}"),
            _ => {
                runtime.block_on(venue.engine()?.sweep(&id))?;
                forget_kept(&id);
                format!("removed {id}")
            }
        };
        say(printable(&note));
    }
    Ok(Status::Held)
}
