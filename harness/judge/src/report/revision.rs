//! A verdict that is not the one that a run came to by itself.

use std::fmt;

use serde::Serialize;

use crate::invariant::Verdict;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Revision {
    /// The folder's `scenario.yaml` is known to have changed since the run.
    pub scenario_edited: bool,
    /// What the folder's `result.json` says.
    pub original_verdict: Option<Verdict>,
}

impl fmt::Display for Revision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.scenario_edited {
            true => "under an edited scenario.yaml",
            false => "under changed limits, or a later release's rules",
        })?;
        self.original_verdict.map_or(Ok(()), |verdict| write!(f, "; the run itself was {verdict}"))
    }
}
