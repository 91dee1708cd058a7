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
    /// Times when the condition did not hold. Each may last as long as `allowed`.
    pub spells: Vec<Finding>,
    pub allowed: Duration,
    /// What is wrong however short it was.
    pub breaches: Vec<Finding>,
    /// The same, but of a kind that a starved machine can cause.
    pub symptoms: Vec<Finding>,
    /// Times when the observer did not look.
    pub blind: Vec<Span>,
    /// Times when the observer looked and the cluster would not say.
    pub unknown: Vec<Span>,
    /// For a rule that is met by something happening, when it did.
    pub met_at: Option<Moment>,
    pub doubt: Option<InconclusiveReason>,
}

impl Evidence {
    /// Evidence that is summed up by its longest spell, such as `longest outage 2s of 30s allowed`.
    pub fn of_spells(noun: &str, spells: Vec<Finding>, allowed: Duration) -> Self {
        let longest = spells.iter().map(|spell| spell.span.length()).max().unwrap_or_default();
        let summary = format!("longest {noun} {} of {} allowed", seconds(longest), seconds(allowed));
        Self { summary, measured: Some(longest), spells, allowed, ..Self::default() }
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
    pub fn lasting(why: impl Into<String>) -> Self {
        Self { why: why.into(), until: None }
    }
}
