//! What `explore` has learnt and found.

mod corpus;
mod find;
mod report;

pub use corpus::Corpus;
pub use find::{Example, Find, State};
pub use report::{Exploration, Tally, write_find};
