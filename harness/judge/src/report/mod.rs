//! What is said of a run, or of many, as a function of scenarios and histories.

mod cause;
mod document;
mod excerpt;
mod faults;
mod index;
pub mod junit;
pub mod page;
mod result;
mod run_record;
mod summary;
mod table;
#[cfg(test)]
mod tests;

pub use cause::Cause;
pub use document::{Block, Cell, Document};
pub use excerpt::{Excerpt, log_length_at};
pub use index::{Absent, Index};
pub use result::{Finished, InvariantResult, RunResult};
pub use run_record::{Entry, RunRecord};
pub use summary::summary;
pub use table::{render, table};
