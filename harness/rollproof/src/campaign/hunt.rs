//! What a hunt has found.

use std::path::PathBuf;

use serde::Serialize;

use rollproof_core::history::FORMAT;
use rollproof_core::text::{count, list, shell_word};
use rollproof_judge::report::{Block, CampaignProgress, CauseGroup, Coverage, Document, Finished, RunOutcome};
use rollproof_judge::stats::{Rate, Separation, separations};

const SEEDS_SHOWN: usize = 12;

/// `hunt.json`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Hunt {
    format: u32,
    scenario: String,
    #[serde(flatten)]
    pub progress: CampaignProgress,
    /// Of the runs that came to a verdict.
    pub failed: Rate,
    passing_seeds: Vec<u64>,
    undecided_seeds: Vec<u64>,
    /// The largest first.
    pub groups: Vec<Group>,
    /// The same for the runs that gave no verdict.
    undecided_groups: Vec<CauseGroup>,
    /// How many seeds the hunt ended before.
    not_run: usize,
    coverage: Coverage,
    /// The clearest first.
    separations: Vec<Separation>,
    #[serde(skip)]
    has_draws: bool,
    pub minimized: Option<Minimized>,
}

/// The failures that have the same kind of cause.
#[derive(Serialize)]
pub struct Group {
    /// What broke first in the example, and how.
    pub invariant: String,
    what: String,
    #[serde(flatten)]
    pub runs: CauseGroup,
}

#[derive(Serialize)]
pub struct Minimized {
    pub file: PathBuf,
    pub dropped: Vec<String>,
    pub runs: usize,
    /// Nothing more can be dropped. If not, it ran out of runs.
    pub complete: bool,
}

impl Hunt {
    pub fn new(scenario: String, planned: usize, runs: &[Finished], progress: CampaignProgress) -> Self {
        let (decided, undecided): (Vec<_>, Vec<_>) = runs.iter().partition(|run| run.result.outcome.is_verdict());
        let (mut failing, passing): (Vec<_>, Vec<_>) =
            decided.iter().copied().partition(|run| run.result.outcome == RunOutcome::Violated);
        // So that each group's example is a run that went as written, if there is one.
        failing.sort_by_key(|run| !run.result.deviations.is_empty());
        let by_cause = |runs: &[&Finished]| {
            let mut groups = Vec::new();
            runs.iter().for_each(|run| CauseGroup::add(&mut groups, run));
            groups
        };
        let group = |runs: CauseGroup| {
            let (invariant, first) = failing.iter().find(|run| run.folder == runs.example)?.result.first_violation()?;
            Some(Group { invariant: invariant.to_owned(), what: first.what.clone(), runs })
        };
        let seeds = |runs: &[&Finished]| runs.iter().map(|run| run.result.seed).collect();
        let samples: Vec<_> =
            decided.iter().map(|run| (&run.result.draws, run.result.outcome == RunOutcome::Violated)).collect();
        Self {
            format: FORMAT,
            scenario,
            progress,
            failed: Rate::new(failing.len(), decided.len()),
            passing_seeds: seeds(&passing),
            undecided_seeds: seeds(&undecided),
            groups: by_cause(&failing).into_iter().filter_map(group).collect(),
            undecided_groups: by_cause(&undecided),
            not_run: planned.saturating_sub(runs.len()),
            coverage: Coverage::of(runs.iter().map(|run| &run.result)),
            separations: separations(&samples),
            has_draws: runs.iter().any(|run| !run.result.draws.is_empty()),
            minimized: None,
        }
    }

    pub fn document(&self) -> Document {
        let some =
            |seeds: &[u64]| list(seeds.iter().take(SEEDS_SHOWN)) + if seeds.len() > SEEDS_SHOWN { ", …" } else { "" };
        let groups = self.groups.iter().map(|group| &group.runs).chain(&self.undecided_groups);
        let mut blocks = CauseGroup::blocks(groups, "of the hunt");
        if !self.groups.is_empty() {
            let row = |group: &Group| {
                let seeds = &group.runs.seeds;
                [group.runs.kind.clone(), group.invariant.clone(), seeds.len().to_string(), some(seeds)]
            };
            blocks.push(Block::table(["cause", "broke first", "runs", "seeds"], self.groups.iter().map(row)));
        }
        for (name, seeds) in
            [("held", &self.passing_seeds), ("gave no verdict, and do not count", &self.undecided_seeds)]
        {
            blocks.extend((!seeds.is_empty()).then(|| Block::Text(format!("Seeds that {name}: {}", some(seeds)))));
        }
        blocks.push(Block::Text(self.coverage.to_string()));
        blocks.extend(self.deciding_draws().into_iter().map(Block::Text));
        if let Some(Minimized { file, dropped, runs, complete }) = &self.minimized {
            let end = if *complete { "" } else { " More may go with a larger --minimize-runs." };
            let (runs, parts) = (count(*runs, "more run"), count(dropped.len(), "part"));
            blocks.push(Block::Text(format!("In {runs}, {parts} could be dropped: see {}.{end}", file.display())));
            blocks
                .extend((!dropped.is_empty()).then(|| Block::List(dropped.iter().cloned().map(Into::into).collect())));
        }
        let replay = |group: &Group| format!("rollproof replay {}", shell_word(&group.runs.example.to_string_lossy()));
        blocks.extend(self.groups.iter().map(replay).map(Block::Command));
        let rest = [(self.undecided_seeds.len(), "with no verdict"), (self.not_run, "not run")];
        let rest = rest.iter().filter(|(number, _)| *number > 0).map(|(number, what)| format!(", {number} {what}"));
        let state =
            if self.progress.interrupted { format!("{}: ", CampaignProgress::UNFINISHED) } else { String::new() };
        Document {
            title: format!("{state}{}: failed {}{}", self.scenario, self.failed, rest.collect::<String>()),
            blocks,
        }
    }

    fn deciding_draws(&self) -> Vec<String> {
        if self.failed.count == 0 || self.failed.count == self.failed.of {
            return Vec::new();
        }
        let told = |Separation { rule, inside, outside, chance, .. }: &Separation| {
            let [inside, outside] = [inside, outside].map(|rate| format!("{} of {}", rate.count, rate.of));
            format!("where it is {rule}, {inside} failed, against {outside} elsewhere (p = {chance:.3})")
        };
        let proved = self.separations.iter().filter(|one| one.is_proved);
        let proved: Vec<_> = proved
            .map(|one| format!("{} separates failing runs from passing ones: {}.", one.place, told(one)))
            .collect();
        vec![match self.separations.first() {
            _ if !proved.is_empty() => return proved,
            Some(best) => {
                format!("No drawn value is shown to matter yet. The likeliest is {}: {}.", best.place, told(best))
            }
            None if self.has_draws => "No drawn value differs between these runs, so timing decides.".to_owned(),
            None => "The scenario draws nothing from its seed, so timing decides.".to_owned(),
        }]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::run::RunFolder;

    #[test]
    fn failures_are_grouped_by_cause_and_runs_without_a_verdict_are_told() {
        let stored = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1/run");
        let violated = RunFolder::existing(stored.as_ref()).unwrap().open().unwrap().result;
        let run = |(seed, kind, outcome): (u64, &str, RunOutcome)| {
            let mut result = violated.clone();
            (result.seed, result.outcome) = (seed, outcome);
            let cause = result.cause.as_mut().unwrap();
            (cause.kind, cause.lines) = (kind.into(), vec![format!("It was the {kind}.")]);
            Finished { result, folder: format!("seed-{seed}").into(), kept: None }
        };
        use RunOutcome::*;
        let runs = [(1, "disk", Violated), (2, "quorum", Violated), (3, "quorum", Violated), (4, "wait", StepFailed)];
        let hunt = Hunt::new("a".into(), 5, &runs.map(run), CampaignProgress::default());
        let groups: Vec<_> = hunt.groups.iter().map(|group| &group.runs.seeds[..]).collect();
        assert_eq!(groups, [&[2, 3][..], &[1]]);
        assert_eq!(serde_json::to_value(&hunt).unwrap()["groups"][0]["cause"], "It was the quorum.");
        let text = hunt.document().plain();
        assert!(["disk", "quorum", "wait"].iter().all(|kind| text.contains(&format!("It was the {kind}."))), "{text}");
        assert!(text.ends_with("1 with no verdict, 1 not run"), "{text}");
    }
}
