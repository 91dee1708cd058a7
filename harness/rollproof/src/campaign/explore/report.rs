//! `explore.json`, and each find's scenario and report.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Serialize;
use serde_json::json;

use rollproof_core::history::FORMAT;
use rollproof_core::text::{count, list, shell_word};
use rollproof_engine::image::short_digest;
use rollproof_judge::report::{Block, CampaignProgress, Cell, Document};
use rollproof_scenario::explore::Space;

use super::{Corpus, Example, Find, State};
use crate::campaign::folder::FINDS;
use crate::run::{Job, Stored, VERSION, write_file};

const SCENARIO: &str = "scenario.yaml";
const REPORT: &str = "report.md";

/// The runs of this command, without those of one that it resumes.
#[derive(Clone, Copy, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Tally {
    pub held: usize,
    pub violated: usize,
    pub undecided: usize,
    /// Of the undecided.
    pub failed_steps: usize,
    /// Those that confirm and shrink.
    pub trials: usize,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Exploration {
    format: u32,
    scenario: String,
    #[serde(flatten)]
    progress: CampaignProgress,
    runs: Tally,
    corpus: usize,
    features: usize,
    pub finds: Vec<Found>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Found {
    pub state: State,
    invariant: String,
    kind: String,
    cause: String,
    sightings: usize,
    /// The smallest run that showed it.
    run: PathBuf,
    /// With its scenario and its report, once it is confirmed.
    folder: Option<PathBuf>,
}

/// The same on every shard.
fn name_of(find: &Find) -> String {
    format!("{}-{}", find.symptom().invariant, short_digest([&find.symptom().kind]))
}

impl Exploration {
    pub fn new(scenario: String, corpus: &Corpus, runs: Tally, out: &Path, interrupted: bool) -> Self {
        let found = |find: &Find| Found {
            state: find.state(),
            invariant: find.symptom().invariant.clone(),
            kind: find.symptom().kind.clone(),
            cause: find.example.sighting.cause.join("\n"),
            sightings: find.sightings,
            run: out.join(format!("seed-{}", find.example.seed)),
            folder: (find.state() != State::Unconfirmed).then(|| out.join(FINDS).join(name_of(find))),
        };
        let (progress, size) = (CampaignProgress { first_seed: corpus.first_seed, interrupted }, corpus.size());
        let finds = corpus.finds.iter().filter(|find| !find.is_gone()).map(found).collect();
        Self { format: FORMAT, scenario, progress, runs, corpus: size.0, features: size.1, finds }
    }

    pub fn document(&self) -> Document {
        let (Tally { held, violated, undecided, trials, .. }, mut blocks) = (self.runs, Vec::new());
        for Found { state, kind, cause, run, folder, .. } in &self.finds {
            let state = match state {
                State::Unconfirmed => "Not confirmed on a fresh cluster",
                State::Confirmed => "Confirmed",
                State::Shrunk => "Confirmed and shrunk",
            };
            let report = folder.as_ref().map_or(run.join("report.html"), |folder| folder.join(REPORT));
            let lines = cause.lines().map(str::to_owned).chain([format!("See {}", report.display())]);
            blocks.extend([Block::Heading(format!("{state}: {kind}")), Block::List(lines.map(Cell::from).collect())]);
            let file = folder.as_ref().map(|folder| shell_word(&folder.join(SCENARIO).to_string_lossy()));
            blocks.extend(file.map(|file| Block::Command(format!("rollproof run {file}"))));
        }
        blocks.push(Block::Text(format!(
            "{held} held, {violated} violated and {undecided} gave no verdict; {} confirmed or shrank a find. The corpus has {} and {}.",
            count(trials, "more run"),
            count(self.corpus, "plan"),
            count(self.features, "feature")
        )));
        let unconfirmed = self.finds.iter().filter(|found| found.state == State::Unconfirmed).count();
        let state = self.progress.interrupted.then(|| format!("{}: ", CampaignProgress::UNFINISHED));
        let (finds, runs) = (count(self.finds.len() - unconfirmed, "find"), count(held + violated + undecided, "run"));
        let rest = if unconfirmed > 0 { format!(", and {unconfirmed} not confirmed") } else { String::new() };
        Document { title: format!("{}{}: {finds} in {runs}{rest}", state.unwrap_or_default(), self.scenario), blocks }
    }
}

/// `job` is the scenario around which it was found.
pub fn write_find(find: &Find, space: &Space, job: &Job, out: &Path) -> Result<()> {
    let (Example { plan, sighting, violated, versions, steps, seed }, name) = (&find.example, name_of(find));
    let headline = sighting.symptom.kind.clone();
    let mut tree = space.write(plan)?;
    (tree["name"], tree["description"]) = (json!(name), json!(headline));
    tree["expect"] = json!({"violated": violated});
    let (folder, stored) = (out.join(FINDS).join(&name), Stored::of_tree(tree, job)?);
    write_file(&folder.join(SCENARIO), &stored.text)?;

    let lines = |lines: &[String]| Block::List(lines.iter().cloned().map(Cell::from).collect());
    let changes = plan.members.map(|members| count(members.into(), "etcd member")).into_iter();
    let changes = list(changes.chain(plan.snapshots_often.then(|| "etcd with --snapshot-count=100".to_owned())));
    let blocks = vec![
        Block::Heading("What happened".into()),
        lines(&sighting.cause),
        Block::Text(format!("The logs and the history of that run are in the search's folder seed-{seed}.")),
        Block::Heading("What was expected".into()),
        Block::Text(format!(
            "A sound cluster keeps the invariant {} through these steps, which undo each fault that they inject.",
            sighting.symptom.invariant
        )),
        Block::Heading("How to reproduce it".into()),
        lines(steps),
        Block::Text(format!(
            "Clients read, write and watch throughout. It came again on {} of the {} that were given these steps or others like them. \
             With the scenario beside this file:",
            find.repeats,
            count(find.trials, "fresh cluster")
        )),
        Block::Command(format!("rollproof run {SCENARIO}")),
        Block::Heading("Environment".into()),
        lines(&Vec::from_iter(
            [versions.clone(), changes, format!("rollproof {VERSION}")].into_iter().filter(|it| !it.is_empty()),
        )),
    ];
    write_file(&folder.join(REPORT), &Document { title: headline, blocks }.markdown())
}
