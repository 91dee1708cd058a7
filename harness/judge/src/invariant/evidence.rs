//! What a rule finds in a history.

use std::time::Duration;

use rollproof_core::history::{Moment, Span};
use rollproof_core::node::Slot;
use rollproof_core::text::seconds;

use super::{Limit, Timeline};

#[derive(Debug)]
pub struct Evidence {
    /// The measured value beside the limit.
    pub summary: String,
    /// That value, if it is a time.
    pub measured: Option<Duration>,
    /// One for each subject. With none, nothing is proved.
    pub timelines: Vec<Timeline>,
    /// For a rule that is met by something happening, when it did.
    pub met_at: Option<Moment>,
    /// What it found last stays so, and `eventually` has nothing to forgive.
    pub is_final: bool,
    /// Between two failures that it tells as one.
    pub longest_pause: Duration,
}

impl Evidence {
    pub fn new(summary: String, timelines: Vec<Timeline>) -> Self {
        Self { summary, measured: None, timelines, met_at: None, is_final: false, longest_pause: Duration::ZERO }
    }

    /// Evidence that is summed up by its longest stretch, such as `longest outage 2s of 30s allowed`.
    pub fn of_longest(noun: &str, timelines: Vec<Timeline>, allowed: Duration) -> Self {
        let timed = timelines.iter().filter(|timeline| matches!(timeline.limit, Limit::Stretch(_) | Limit::Each(_)));
        let longest =
            timed.flat_map(Timeline::stretches).map(|stretch| stretch.span.length()).max().unwrap_or_default();
        let summary = format!("longest {noun} {} of {} allowed", seconds(longest), seconds(allowed));
        Self { measured: Some(longest), ..Self::new(summary, timelines) }
    }

    /// Adds to the summary.
    pub fn and(self, more: impl std::fmt::Display) -> Self {
        Self { summary: format!("{}; {more}", self.summary), ..self }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    pub span: Span,
    pub what: String,
    /// Whose log to open.
    pub culprit: Option<Slot>,
}

/// Why the history does not settle the matter.
#[derive(Clone, Debug, PartialEq)]
pub struct InconclusiveReason {
    pub why: String,
    /// Until when it is worth observing longer.
    pub until: Option<Moment>,
}

impl InconclusiveReason {
    /// Observing longer would not help.
    pub fn permanent(why: impl Into<String>) -> Self {
        Self { why: why.into(), until: None }
    }
}
