//! Everything that happens in a run, as typed events on one monotonic clock.

mod checks;
mod copy;
mod credentials;
mod episodes;
mod event;
mod explanations;
mod file;
mod liveness;
mod objects;
mod pressure;
mod provider;
mod records;
mod sample;
mod store;
mod time;
mod usage;
mod watched;
mod word;

pub use checks::*;
pub use copy::*;
pub use credentials::*;
pub use episodes::{Episode, SharedFailure};
pub use event::*;
pub use explanations::*;
pub use file::{check_format, read};
pub use liveness::*;
pub use objects::*;
pub use pressure::Pressure;
pub use provider::*;
pub use records::{Asked, Records};
pub use sample::*;
pub use store::*;
pub use time::{Moment, Span};
pub use usage::*;
pub use watched::*;
pub use word::Word;

/// The version of the history's format. Format 2 only adds events and fields, so format 1 reads as it is.
pub const HISTORY_FORMAT: u32 = 2;

/// The version of the format of `result.json`, and of the files that sum up many runs.
pub const FORMAT: u32 = 1;

/// One line of `history.jsonl`: `{"at": 1.25, "KIND": {...}}`.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub struct Record {
    pub at: Moment,
    #[serde(flatten)]
    pub event: Event,
}

/// When the run entered `stage`.
pub fn stage_start(records: &[Record], stage: Stage) -> Option<Moment> {
    records.iter().find(|record| record.event == Event::Stage(stage)).map(|record| record.at)
}
