//! A run's result, as a function of its scenario and its history.

mod faults;
mod result;
mod table;

pub use result::RunResult;
pub use table::{render, table};
