//! Why a run did not hold, from its history alone.

use std::fmt;

use serde::{Serialize, Serializer};

use rollproof_core::history::{Moment, Records, Span};
use rollproof_core::node::Slot;

use super::RunResult;
use crate::invariant::Verdict;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Cause {
    /// What went wrong first, what led to it, and what followed.
    pub lines: Vec<String>,
    /// The same for runs that failed in the same way, whatever their times, nodes and counts.
    pub kind: String,
    /// The time that it tells of.
    pub span: Option<Span>,
    /// The components that it names, the culprit first.
    pub slots: Vec<Slot>,
    /// The log that shows it, and where.
    pub log: Option<(Slot, Moment)>,
}

impl Cause {
    /// `None` if the run held.
    pub fn of(result: &RunResult, _: &Records) -> Option<Self> {
        let problem = result.first_problem().filter(|_| result.verdict != Verdict::Held)?;
        let first = result.first_violation();
        let culprit = first.and_then(|(_, violation)| Some((violation.culprit?, violation.from)));
        Some(Self {
            lines: vec![problem],
            kind: first.map_or("no verdict", |(name, _)| name).to_owned(),
            span: first.map(|(_, violation)| Span::new(violation.from, violation.to)),
            slots: culprit.iter().map(|(slot, _)| *slot).collect(),
            log: culprit,
        })
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.lines.join("\n"))
    }
}

impl Serialize for Cause {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
