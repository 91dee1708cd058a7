//! `rollproof gate`.

mod budget;
mod comparison;
mod runner;
mod tree;

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::Args;

use rollproof_core::text::{count, list};
use rollproof_core::value::{Period, Share};
use rollproof_judge::gate::{Schedule, Scope, Scorecard, Seeds, Sides};
use rollproof_judge::report::Finished;
use rollproof_judge::stats::Decision;
use rollproof_scenario::{Mistakes, Setting};

use super::episodes::Episodes;
use super::output::{Output, note};
use super::selection::Selection;
use super::session::{Session, new_folder, random_seed};
use super::{Consent, Failure, Status};
use crate::campaign::folder::{CampaignFolder, FindingFile, GATE, first_seed_in};
use crate::campaign::reuse::{Matches, StoredRuns};
use crate::campaign::suite::Shard;
use crate::run::{Job, RunFolder, Stored, providers};
use comparison::Comparison;
use runner::Runner;

#[derive(Args)]
pub struct GateArgs {
    #[command(flatten)]
    selection: Selection,
    /// A param's value on the trusted side; may be repeated
    #[arg(long, value_name = "PARAM=VALUE", required_unless_present = "baseline_tree")]
    baseline: Vec<Setting>,
    /// A param's value on the side under test; may be repeated
    #[arg(long, value_name = "PARAM=VALUE", required_unless_present = "baseline_tree")]
    candidate: Vec<Setting>,
    /// Take the baseline's scenarios and their files from this other checkout, and gate those that differ
    #[arg(long, value_name = "DIR")]
    baseline_tree: Option<PathBuf>,
    /// Compare with the baseline's runs under this folder, in place of fresh ones; may be repeated
    #[arg(long, value_name = "DIR")]
    reuse: Vec<PathBuf>,
    /// The most seeds for each scenario
    #[arg(long, default_value_t = 40, value_parser = clap::value_parser!(u64).range(1..=10_000))]
    runs: u64,
    /// Begin no run that would end after this long
    #[arg(long, value_name = "DURATION", default_value = "2h")]
    time: Period,
    /// Pass once a rise of this many percentage points in any failure rate is ruled out
    #[arg(long, value_name = "SHARE", default_value = "30%")]
    margin: Share,
    /// Two measured times count as equal if they differ by at most this, or by at most 20%
    #[arg(long, value_name = "DURATION", default_value = "5s")]
    tolerance: Period,
    /// The first seed; the others follow it [default: random]
    #[arg(long)]
    seed: Option<u64>,
    /// How many clusters at once; three native control planes need 2 cores and 2 GiB [default: as many as fit]
    #[arg(long, short)]
    jobs: Option<NonZeroUsize>,
    #[command(flatten)]
    episodes: Episodes,
    /// Run only this share of the seeds, and decide nothing; --resume decides on all shards' runs in one folder
    #[arg(long, value_name = "I/N", requires = "seed")]
    shard: Option<Shard>,
    /// The folder of the gate [default: under reports/runs]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Keep the runs that --out has, and its first seed, and run only the rest
    #[arg(long, requires = "out")]
    resume: bool,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    output: Output,
}

pub fn gate(arguments: &GateArgs) -> Result<Status, Failure> {
    let begun = arguments.out.as_ref().filter(|_| arguments.resume).and_then(|out| first_seed_in(&out.join(GATE)));
    let first_seed = arguments.seed.or(begun).unwrap_or_else(random_seed);
    let seeds: Vec<_> = (0..arguments.runs).map(|number| first_seed.wrapping_add(number)).collect();
    let (mut comparisons, mut scope) = Comparison::all(arguments, &seeds)?;
    let jobs = Mistakes::gather(comparisons.iter().map(|comparison| comparison.jobs(first_seed)))?;
    let sides = || jobs.iter().flat_map(|pair| [&pair.baseline, &pair.candidate]);
    arguments.consent.check(sides())?;
    sides().try_for_each(|job| arguments.episodes.check(job))?;
    // Or a change that spoils one would look like a failure of the host.
    sides().flat_map(providers::in_folders).collect::<Result<Vec<_>>>().map_err(Failure::bad_input)?;
    let mut cards = comparison::scorecards(arguments, &jobs)?;
    let out = arguments.out.clone().unwrap_or_else(|| new_folder("gate"));
    CampaignFolder::check_vacant(&out)?;
    jobs.iter().try_for_each(|pair| RunFolder::check_spares(&out, pair.candidate.original_file.as_ref()))?;
    scope = Scope { settings: arguments.settings(&jobs)?, shard: arguments.shard.map(|it| it.to_string()), ..scope };
    let stored = (!arguments.reuse.is_empty()).then(|| StoredRuns::under(&arguments.reuse, &out)).transpose()?;
    if stored.is_none() {
        // So that this mistake needs no engine.
        budget::check(arguments, arguments.jobs.map_or(1, NonZeroUsize::get), &cards, &comparisons)?;
    }

    let mut session = Session::for_jobs(sides().any(Job::needs_engine), true)?;
    let at_once = sides().map(|job| session.runs_at_once(arguments.jobs, job)).min().unwrap_or(1);
    for comparison in &mut comparisons {
        session.runtime.block_on(comparison.align_etcd(first_seed, &session.environment))?;
    }
    let mut reused = Vec::new();
    if let Some(stored) = &stored {
        for (comparison, card) in comparisons.iter_mut().zip(&mut cards) {
            reused.extend(reuse(&session, stored, comparison, card)?);
        }
        budget::check(arguments, at_once, &cards, &comparisons)?;
    }
    let mut file = FindingFile::begin(&out, GATE, arguments.resume)?;
    reused.iter().try_for_each(|run| file.add_run(&run.folder))?;
    note(format!("seeds from {first_seed}, in {}", out.display()));

    let is_own = |(position, _): &(usize, u64)| arguments.shard.is_none_or(|shard| shard.has(*position));
    let own = seeds.into_iter().enumerate().filter(is_own).map(|(_, seed)| seed).collect();
    let schedule = Schedule::new(cards, Seeds { own, shards: arguments.shard.map(|shard| shard.of) });
    let mut runner = Runner { arguments, at_once, session, out, first_seed, scope, comparisons, schedule, file };
    runner.save(true)?;
    let outcome = runner.run();
    let is_interrupted = runner.session.environment.interrupt.is_cancelled();
    let finding = runner.save(outcome.is_err() || is_interrupted)?;
    arguments.output.show(&finding, || finding.document().plain());
    Ok(match finding.decision {
        Decision::NoRegression => Status::Held,
        Decision::Regressed => Status::Violated,
        Decision::CannotTell => {
            outcome.map(|()| if is_interrupted { Status::Interrupted } else { Status::Inconclusive })?
        }
    })
}

/// Returns the runs that the `card` has taken.
fn reuse(
    session: &Session,
    stored: &StoredRuns,
    comparison: &mut Comparison,
    card: &mut Scorecard,
) -> Result<Vec<Finished>> {
    let matching = stored.matching(|seed| Ok(comparison.jobs(seed)?.baseline), &session.environment);
    let Matches { runs, others } = session.runtime.block_on(matching)?;
    note(format!(
        "{}: {} of the baseline, and {others} with another scenario, other builds or another rollproof",
        comparison.name,
        count(runs.len(), "stored run")
    ));
    card.reuse(runs.iter().map(|run| &run.result));
    comparison.shortest_run = runs.iter().map(runner::duration).min().unwrap_or(Duration::ZERO);
    Ok(if card.is_on_stored() { runs } else { Vec::new() })
}

impl GateArgs {
    fn settings(&self, jobs: &[Sides<Job>]) -> Result<Sides<String>> {
        let trees =
            self.baseline_tree.as_ref().map(|tree| (tree.display().to_string(), "this tree".to_owned())).unzip();
        let side = |tree: Option<String>, shown: Vec<Setting>| {
            list(tree.into_iter().chain(shown.iter().map(ToString::to_string)))
        };
        Ok(Sides {
            baseline: side(trees.0, shown(&self.baseline, jobs.iter().map(|pair| &pair.baseline))?),
            candidate: side(trees.1, shown(&self.candidate, jobs.iter().map(|pair| &pair.candidate))?),
        })
    }

    fn margin(&self) -> Result<f64, Mistakes> {
        let margin = f64::from(self.margin.parts()) / f64::from(Share::WHOLE);
        Some(margin)
            .filter(|it| (0.01..=0.9).contains(it))
            .ok_or_else(|| Mistakes::one("--margin must be from 1% to 90%"))
    }
}

/// With what any of the `jobs` would hide of them.
fn shown<'a>(settings: &[Setting], jobs: impl Iterator<Item = &'a Job>) -> Result<Vec<Setting>> {
    let mut shown = settings.to_vec();
    for job in jobs {
        let stored = Stored::of(job)?.settings;
        // Each run numbers its own placeholders, so one number could stand for both sides' values.
        let hidden = shown.iter_mut().filter(|setting| stored.get(&setting.param) != job.settings.get(&setting.param));
        hidden.for_each(|setting| setting.value = "(hidden)".to_owned());
    }
    Ok(shown)
}
