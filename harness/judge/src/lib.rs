//! From a scenario and its history to verdicts and reports, and the statistics of many runs. Nothing here does I/O.

pub mod explore;
pub mod gate;
pub mod invariant;
pub mod rehearsal;
pub mod report;
#[cfg(test)]
mod snapshot;
pub mod stats;
