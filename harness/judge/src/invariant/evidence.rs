//! What a rule finds in a history.

use std::time::Duration;

use rollproof_core::history::{Moment, Span};
use rollproof_core::node::Slot;
use rollproof_core::text::seconds;

#[derive(Debug, Default)]
pub struct Evidence {
    /// The measured value beside the limit.
    pub summary: String,
    /// That value, if it is a time.
    pub measured: Option<Duration>,
    /// The intervals in which the condition did not hold. Each may last as long as `allowed`.
    pub intervals: Vec<Finding>,
    pub allowed: Duration,
    /// What is wrong however short it was.
    pub breaches: Vec<Finding>,
    /// The same, but of a kind that host contention can cause.
    pub symptoms: Vec<Finding>,
    /// Times when the observer took no samples.
    pub observer_gaps: Vec<Span>,
    /// Times when the observer asked and the cluster gave no answer.
    pub unknown: Vec<Span>,
    /// For a rule that is met by something happening, when it did.
    pub met_at: Option<Moment>,
    pub inconclusive: Option<InconclusiveReason>,
}

impl Evidence {
    /// Evidence that is summed up by its longest interval, such as `longest outage 2s of 30s allowed`.
    pub fn of_intervals(noun: &str, intervals: Vec<Finding>, allowed: Duration) -> Self {
        let longest = intervals.iter().map(|interval| interval.span.length()).max().unwrap_or_default();
        let summary = format!("longest {noun} {} of {} allowed", seconds(longest), seconds(allowed));
        Self { summary, measured: Some(longest), intervals, allowed, ..Self::default() }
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
