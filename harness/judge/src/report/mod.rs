//! What is said of a run, or of many, as a function of scenarios and histories.

mod account;
mod document;
mod excerpt;
mod faults;
mod index;
pub mod junit;
pub mod page;
mod result;
mod summary;
mod table;
#[cfg(test)]
mod tests;

pub use account::{Account, Entry};
pub use document::{Block, Cell, Document};
pub use excerpt::{Excerpt, log_length_at};
pub use index::{Absent, Index};
pub use result::{Finished, InvariantResult, RunResult};
pub use summary::summary;
pub use table::{render, table};
