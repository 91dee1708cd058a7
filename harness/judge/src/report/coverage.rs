//! Which invariants one run, or several, could judge.

use std::fmt;

use indexmap::IndexSet;
use serde::Serialize;

use rollproof_core::text::{count, list};

use super::RunResult;
use crate::invariant::Verdict;

/// Each invariant is in one of the lists.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Coverage {
    /// It held or was violated, in at least one run.
    pub judged: IndexSet<String>,
    pub inconclusive: IndexSet<String>,
    pub not_observable: IndexSet<String>,
}

impl Coverage {
    pub fn of<'a>(results: impl IntoIterator<Item = &'a RunResult>) -> Self {
        let mut this = Self::default();
        results.into_iter().for_each(|result| this.add(result));
        this
    }

    pub fn add(&mut self, result: &RunResult) {
        for invariant in &result.invariants {
            let names = match invariant.verdict {
                Verdict::Held | Verdict::Violated => &mut self.judged,
                Verdict::Inconclusive if invariant.observable => &mut self.inconclusive,
                Verdict::Inconclusive => &mut self.not_observable,
            };
            names.insert(invariant.name.clone());
        }
        self.inconclusive.retain(|name| !self.judged.contains(name));
        self.not_observable.retain(|name| !self.judged.contains(name) && !self.inconclusive.contains(name));
    }

    pub fn is_whole(&self) -> bool {
        self.inconclusive.is_empty() && self.not_observable.is_empty()
    }

    /// Such as `3 of 9 invariants`.
    pub fn share(&self) -> String {
        let all = self.judged.len() + self.inconclusive.len() + self.not_observable.len();
        format!("{} of {}", self.judged.len(), count(all, "invariant"))
    }
}

impl fmt::Display for Coverage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Judged {}.", self.share())?;
        let rest = [("Inconclusive", &self.inconclusive), ("Not observable", &self.not_observable)];
        rest.iter()
            .filter(|(_, names)| !names.is_empty())
            .try_for_each(|(why, names)| write!(f, " {why}: {}.", list(*names)))
    }
}
