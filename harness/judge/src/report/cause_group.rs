//! Runs that did not hold for the same reason.

use std::cmp::Reverse;
use std::path::PathBuf;

use serde::Serialize;

use rollproof_core::text::count;

use super::{Block, Cause, Finished, RunOutcome};

const GROUPS_SHOWN: usize = 10;

#[derive(Clone, Debug, Serialize)]
pub struct CauseGroup {
    pub kind: String,
    pub outcome: RunOutcome,
    pub seeds: Vec<u64>,
    /// The folder of the first of them, and its cause.
    pub example: PathBuf,
    pub cause: Cause,
}

impl CauseGroup {
    /// Keeps the largest group first. A run that held is in none.
    pub fn add(groups: &mut Vec<Self>, Finished { result, folder, .. }: &Finished) {
        let Some(cause) = &result.cause else { return };
        match groups.iter_mut().find(|group| group.kind == cause.kind && group.outcome == result.outcome) {
            Some(group) => group.seeds.push(result.seed),
            None => groups.push(Self {
                kind: cause.kind.clone(),
                outcome: result.outcome,
                seeds: vec![result.seed],
                example: folder.clone(),
                cause: cause.clone(),
            }),
        }
        groups.sort_by_key(|group| Reverse(group.seeds.len()));
    }

    /// The cause of each group, under a heading that says `whose` runs they are.
    pub fn blocks<'a>(groups: impl IntoIterator<Item = &'a Self>, whose: &str) -> Vec<Block> {
        let (mut groups, mut blocks) = (groups.into_iter(), Vec::new());
        for Self { outcome, seeds, example, cause, .. } in groups.by_ref().take(GROUPS_SHOWN) {
            blocks.push(Block::Heading(format!("The cause in {} {whose} ({outcome})", count(seeds.len(), "run"))));
            let lines = cause.lines.iter().cloned().chain([format!("See {}", example.join("report.html").display())]);
            blocks.push(Block::List(lines.map(Into::into).collect()));
        }
        if let more @ 1.. = groups.count() {
            blocks.push(Block::Text(format!("And {}, in the JSON.", count(more, "more cause"))));
        }
        blocks
    }
}
