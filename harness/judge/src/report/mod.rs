//! What is said of a run, or of many, as a function of scenarios and histories.

mod campaign_progress;
mod cause;
mod cause_group;
mod coverage;
mod document;
mod excerpt;
mod faults;
mod findings;
mod index;
pub mod junit;
mod outcome;
pub mod page;
mod rehearsal;
mod result;
mod revision;
mod run_record;
mod sharing;
mod summary;
mod table;
#[cfg(test)]
mod tests;
mod versions;

pub use campaign_progress::CampaignProgress;
pub use cause::Cause;
pub use cause_group::CauseGroup;
pub use coverage::Coverage;
pub use document::{Block, Cell, Document};
pub use excerpt::{Excerpt, log_length_at};
pub use index::{Absent, Index};
pub use outcome::{DID_NOT_COME_UP, RunOutcome};
pub use result::{Finished, InvariantResult, RunResult};
pub use revision::Revision;
pub use run_record::{Entry, RunRecord};
pub use summary::summary;
pub use table::{render, table};
