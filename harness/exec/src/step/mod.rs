//! Performs steps. Their settings and validation are in the scenario crate, in files of the same names.

mod assertion;
mod command;
mod cue;
mod director;
mod etcd_lease;
mod etcd_watch;
mod flow;
mod objects;
mod open;
mod phases;
mod renew;
mod request;
mod results;
mod serve;
mod trigger;
mod unseal;
mod upgrade;
mod watch;

use anyhow::Result;
use async_trait::async_trait;

use crate::fault::Fault;

pub use cue::Cue;
pub use director::Director;
pub use open::Seen;

#[async_trait(?Send)]
pub trait Act {
    async fn perform(&self, cue: &Cue) -> Result<()>;
}

enum Doer<'a> {
    Step(&'a dyn Act),
    Fault(&'a dyn Fault),
}
