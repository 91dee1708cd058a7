//! `rollproof gate`.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use clap::Args;

use rollproof_core::history::Ending;
use rollproof_core::text::list;
use rollproof_core::value::{Period, Share};
use rollproof_judge::gate::{Finding, Scorecard, Sides};
use rollproof_judge::report::{CampaignProgress, Finished, RunOutcome, RunResult};
use rollproof_judge::stats::Decision;
use rollproof_scenario::{Choice, Mistakes, Setting, Source};

use super::output::{Output, note};
use super::selection::Selection;
use super::session::{Session, new_folder, outcome, random_seed};
use super::{Consent, Failure, Status};
use crate::campaign::folder::{CampaignFolder, FindingFile, GATE, first_seed_in};
use crate::campaign::resume::has_completed;
use crate::run::{Job, RunFolder, Stored};

#[derive(Args)]
pub struct GateArgs {
    #[command(flatten)]
    selection: Selection,
    /// A param's value on the trusted side; may be repeated
    #[arg(long, value_name = "PARAM=VALUE", required = true)]
    baseline: Vec<Setting>,
    /// A param's value on the side under test; may be repeated
    #[arg(long, value_name = "PARAM=VALUE", required = true)]
    candidate: Vec<Setting>,
    /// The most pairs of runs for each scenario
    #[arg(long, default_value_t = 40, value_parser = clap::value_parser!(u64).range(1..=10_000))]
    runs: u64,
    /// Begin no pair of runs that would end after this long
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

/// One scenario, on both sides.
struct Comparison {
    source: Source,
    choices: Sides<Choice>,
    /// How long its last pair took.
    pair_duration: Duration,
    /// Whether the environment failed in that pair.
    environment_failed: bool,
}

impl Comparison {
    fn jobs(&self, seed: u64) -> Result<Sides<Job>, Mistakes> {
        let Sides { baseline, candidate } =
            self.choices.map(|choice| Job::load(&self.source, &Choice { seed, ..choice.clone() }));
        Ok(Sides { baseline: baseline?, candidate: candidate? })
    }
}

struct Gate<'a> {
    arguments: &'a GateArgs,
    session: Session,
    out: PathBuf,
    first_seed: u64,
    /// As they may be shown.
    settings: Sides<String>,
    file: FindingFile,
}

pub fn gate(arguments: &GateArgs) -> Result<Status, Failure> {
    let begun = arguments.out.as_ref().filter(|_| arguments.resume).and_then(|out| first_seed_in(&out.join(GATE)));
    let first_seed = arguments.seed.or(begun).unwrap_or_else(random_seed);
    let mut comparisons = arguments.comparisons()?;
    let jobs = Mistakes::gather(comparisons.iter().map(|comparison| comparison.jobs(first_seed)))?;
    arguments.consent.check(jobs.iter().flat_map(|pair| [&pair.baseline, &pair.candidate]))?;
    let mut scorecards = arguments.scorecards(&jobs)?;
    let out = arguments.out.clone().unwrap_or_else(|| new_folder("gate"));
    CampaignFolder::check_vacant(&out)?;
    jobs.iter().try_for_each(|pair| RunFolder::check_spares(&out, pair.baseline.original_file.as_ref()))?;
    let settings = Sides {
        baseline: shown(&arguments.baseline, jobs.iter().map(|pair| &pair.baseline))?,
        candidate: shown(&arguments.candidate, jobs.iter().map(|pair| &pair.candidate))?,
    };

    let needs_engine = jobs.iter().any(|pair| pair.baseline.needs_engine() || pair.candidate.needs_engine());
    let session = Session::for_jobs(needs_engine, true)?;
    let file = FindingFile::begin(&out, GATE, arguments.resume)?;
    let mut gate = Gate { arguments, session, out, first_seed, settings, file };
    note(format!("seeds from {first_seed}, in {}", gate.out.display()));
    gate.save(&scorecards, true)?;
    let outcome_of_pairs = gate.run_pairs(&mut comparisons, &mut scorecards);
    let is_cut = outcome_of_pairs.is_err() || gate.session.environment.interrupt.is_cancelled();
    let finding = gate.save(&scorecards, is_cut)?;
    arguments.output.show(&finding, || finding.document().plain());
    outcome_of_pairs?;
    Ok(match finding.decision {
        Decision::CannotTell if gate.session.environment.interrupt.is_cancelled() => Status::Interrupted,
        Decision::CannotTell => Status::Inconclusive,
        Decision::NoRegression => Status::Held,
        Decision::Regressed => Status::Violated,
    })
}

/// With what any of the `jobs` would hide of them.
fn shown<'a>(settings: &[Setting], jobs: impl Iterator<Item = &'a Job>) -> Result<String> {
    let mut shown = settings.to_vec();
    for job in jobs {
        let stored = Stored::of(job)?.settings;
        // Each run numbers its own placeholders, so one number could stand for both sides' values.
        let hidden = shown.iter_mut().filter(|setting| stored.get(&setting.param) != job.settings.get(&setting.param));
        hidden.for_each(|setting| setting.value = "(hidden)".to_owned());
    }
    Ok(list(shown))
}

impl GateArgs {
    fn comparisons(&self) -> Result<Vec<Comparison>, Mistakes> {
        let baselines = Mistakes::gather(self.selection.sources_with(&self.baseline))?;
        let candidates = Mistakes::gather(self.selection.sources_with(&self.candidate))?;
        Mistakes::gather(baselines.into_iter().zip(candidates).map(|((source, baseline), (_, candidate))| {
            let is_gated =
                |setting: &Setting| self.baseline.iter().chain(&self.candidate).any(|side| side.param == setting.param);
            if !baseline.settings.iter().chain(&candidate.settings).any(is_gated) {
                let message = format!("{} has no param that the sides set, so both would be the same", source.label);
                return Err(Mistakes::one(message));
            }
            Ok(Comparison {
                source,
                choices: Sides { baseline, candidate },
                pair_duration: Duration::ZERO,
                environment_failed: false,
            })
        }))
    }

    fn scorecards(&self, jobs: &[Sides<Job>]) -> Result<Vec<Scorecard>, Mistakes> {
        let margin = f64::from(self.margin.parts()) / f64::from(Share::WHOLE);
        if !(0.01..=0.9).contains(&margin) {
            return Err(Mistakes::one("--margin must be from 1% to 90%"));
        }
        let names = |job: &Job| job.scenario.invariants.iter().map(|one| one.name().to_owned()).collect::<Vec<_>>();
        let mut titles = BTreeSet::new();
        Mistakes::gather(jobs.iter().map(|Sides { baseline, candidate }| match baseline.name("/") {
            title if !titles.insert(title.clone()) => Err(Mistakes::one(format!("two scenarios are named {title}"))),
            title if names(baseline) != names(candidate) => {
                Err(Mistakes::one(format!("{title} has other invariants on one side than on the other")))
            }
            title => Ok(Scorecard::new(title, &names(baseline), margin, self.tolerance.0)),
        }))
    }
}

impl Gate<'_> {
    fn save(&mut self, scorecards: &[Scorecard], is_cut: bool) -> Result<Finding> {
        let interrupted = is_cut && Scorecard::decide(scorecards) == Decision::CannotTell;
        let progress = CampaignProgress { first_seed: self.first_seed, interrupted };
        let finding = Finding::new(scorecards, self.settings.clone(), progress);
        self.file.save(&finding, finding.document()).map(|()| finding)
    }

    fn run_pairs(&mut self, comparisons: &mut [Comparison], scorecards: &mut [Scorecard]) -> Result<()> {
        let (began, first) = (Instant::now(), self.first_seed);
        for seed in (0..self.arguments.runs).map(|number| first.wrapping_add(number)) {
            for (number, comparison) in comparisons.iter_mut().enumerate() {
                let is_over = Scorecard::decide(scorecards) != Decision::CannotTell
                    || self.session.environment.interrupt.is_cancelled();
                let has_time = began.elapsed() + comparison.pair_duration <= self.arguments.time.0;
                if let Some(scorecard) =
                    scorecards.get_mut(number).filter(|scorecard| !is_over && has_time && !scorecard.is_done())
                    && let Some(pair) = self.pair(comparison, seed)?
                {
                    scorecard.add(&pair);
                    if self.file.is_due() {
                        self.save(scorecards, true)?;
                    }
                }
            }
        }
        Ok(())
    }

    /// `None` if it was interrupted.
    fn pair(&mut self, comparison: &mut Comparison, seed: u64) -> Result<Option<Sides<Finished>>> {
        let jobs = comparison.jobs(seed)?;
        // Another seed can draw another driver.
        self.arguments.consent.check([&jobs.baseline, &jobs.candidate])?;
        let mut runs = Sides { baseline: None, candidate: None };
        let mut sides =
            [("baseline", &jobs.baseline, &mut runs.baseline), ("candidate", &jobs.candidate, &mut runs.candidate)];
        // In random order, so that a host that warms up or slows down favours neither side.
        sides.rotate_left(usize::from(rand::random::<bool>()));
        let (mut pair_duration, mut failure) = (0.0, None);
        for (side, job, place) in sides {
            let path = self.out.join(job.name("-")).join(format!("{side}-{seed}"));
            let is_finding = |result: &RunResult| has_completed(result) || result.outcome == RunOutcome::NeverCameUp;
            let stands = if side == "candidate" { is_finding } else { has_completed };
            let finished = place.insert(self.session.run_or_resume(job, &path, self.arguments.resume, stands)?);
            note(format!("{}, seed {seed}, {side}: {}", job.name("/"), outcome(&finished.result)));
            self.file.add_run(&finished.folder)?;
            pair_duration += finished.result.seconds.total - finished.result.seconds.prepare;
            match &finished.result.ending {
                _ if self.session.environment.interrupt.is_cancelled() => return Ok(None),
                // A candidate that does not come up is a finding. Without the baseline there is nothing to find.
                _ if side == "candidate" && finished.result.outcome == RunOutcome::NeverCameUp => {}
                Some(Ending::Failed(cause)) if !finished.result.outcome.is_verdict() => {
                    failure = Some(format!("the {side} of {} could not be run: {cause}", job.name("/")))
                }
                _ => {}
            }
        }
        comparison.pair_duration = Duration::try_from_secs_f64(pair_duration).unwrap_or_default();
        match (std::mem::replace(&mut comparison.environment_failed, failure.is_some()), failure) {
            (true, Some(failure)) => bail!(failure),
            _ => Ok(runs.both()),
        }
    }
}
