//! What a hunt has found.

use std::path::PathBuf;

use indexmap::IndexMap;
use serde::Serialize;

use rollproof_core::history::FORMAT;
use rollproof_core::text::{count, list, shell_word};
use rollproof_judge::invariant::Verdict;
use rollproof_judge::report::{Block, Document, Finished};
use rollproof_judge::stats::{Rate, Separation, separations};

const SEEDS_SHOWN: usize = 12;

/// `hunt.json`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Hunt {
    format: u32,
    scenario: String,
    /// Of the runs that came to a verdict.
    pub failed: Rate,
    passing_seeds: Vec<u64>,
    undecided_seeds: Vec<u64>,
    /// The largest first.
    pub groups: Vec<Group>,
    /// The clearest first.
    separations: Vec<Separation>,
    #[serde(skip)]
    has_draws: bool,
    pub minimized: Option<Minimized>,
}

/// The failures in which the same invariant broke first.
#[derive(Serialize)]
pub struct Group {
    pub invariant: String,
    seeds: Vec<u64>,
    /// The folder of one of them, and what went wrong there.
    pub example: PathBuf,
    what: String,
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
    pub fn new(scenario: String, runs: &[Finished]) -> Self {
        let (decided, undecided): (Vec<_>, Vec<_>) = runs.iter().partition(|run| run.result.is_decided());
        let (mut failing, passing): (Vec<_>, Vec<_>) =
            decided.iter().copied().partition(|run| run.result.verdict == Verdict::Violated);
        // So that each group's example is a run that went as written, if there is one.
        failing.sort_by_key(|run| !run.result.deviations.is_empty());
        let mut groups = IndexMap::new();
        for run in &failing {
            let Some((invariant, first)) = run.result.first_violation() else { continue };
            let (example, what) = (run.folder.clone(), first.what.clone());
            let new = Group { invariant: invariant.to_owned(), seeds: Vec::new(), example, what };
            groups.entry(invariant).or_insert(new).seeds.push(run.result.seed);
        }
        groups.sort_by(|_, a, _, b| b.seeds.len().cmp(&a.seeds.len()));
        let seeds = |runs: &[&Finished]| runs.iter().map(|run| run.result.seed).collect();
        let samples: Vec<_> =
            decided.iter().map(|run| (&run.result.draws, run.result.verdict == Verdict::Violated)).collect();
        Self {
            format: FORMAT,
            scenario,
            failed: Rate::new(failing.len(), decided.len()),
            passing_seeds: seeds(&passing),
            undecided_seeds: seeds(&undecided),
            groups: groups.into_values().collect(),
            separations: separations(&samples),
            has_draws: runs.iter().any(|run| !run.result.draws.is_empty()),
            minimized: None,
        }
    }

    pub fn document(&self) -> Document {
        let some =
            |seeds: &[u64]| list(seeds.iter().take(SEEDS_SHOWN)) + if seeds.len() > SEEDS_SHOWN { ", …" } else { "" };
        let mut blocks = Vec::new();
        if !self.groups.is_empty() {
            let row = |group: &Group| {
                [group.invariant.clone(), group.seeds.len().to_string(), some(&group.seeds), group.what.clone()]
            };
            blocks.push(Block::table(["broke first", "runs", "seeds", "for example"], self.groups.iter().map(row)));
        }
        for (name, seeds) in
            [("held", &self.passing_seeds), ("gave no verdict, and do not count", &self.undecided_seeds)]
        {
            blocks.extend((!seeds.is_empty()).then(|| Block::Text(format!("Seeds that {name}: {}", some(seeds)))));
        }
        blocks.extend(self.causes().into_iter().map(Block::Text));
        if let Some(Minimized { file, dropped, runs, complete }) = &self.minimized {
            let end = if *complete { "" } else { " More may go with a larger --minimize-runs." };
            let (runs, parts) = (count(*runs, "more run"), count(dropped.len(), "part"));
            blocks.push(Block::Text(format!("In {runs}, {parts} could be dropped: see {}.{end}", file.display())));
            blocks
                .extend((!dropped.is_empty()).then(|| Block::List(dropped.iter().cloned().map(Into::into).collect())));
        }
        let replay = |group: &Group| format!("rollproof replay {}", shell_word(&group.example.to_string_lossy()));
        blocks.extend(self.groups.iter().map(replay).map(Block::Command));
        Document { title: format!("{}: failed {}", self.scenario, self.failed), blocks }
    }

    fn causes(&self) -> Vec<String> {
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
