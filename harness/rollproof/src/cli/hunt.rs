//! `rollproof hunt`.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use parking_lot::Mutex;
use serde_json::{Value, json};

use rollproof_core::history::Ending;
use rollproof_core::text::list;
use rollproof_core::yaml;
use rollproof_judge::report::{CampaignProgress, Finished};
use rollproof_scenario::{Choice, Mistakes, Source};

use super::episodes::Episodes;
use super::output::{Output, note};
use super::selection::Selection;
use super::session::{Session, new_folder, outcome, random_seed};
use super::{Consent, Failure, Status};
use crate::campaign::folder::{CampaignFolder, FindingFile, HUNT, first_seed_in};
use crate::campaign::hunt::{Group, Hunt, Minimized};
use crate::campaign::resume::has_completed;
use crate::campaign::shrink::{Trial, shrink};

use crate::run::{Job, MINIMIZED, RunFolder, Stored, write_file};

/// An environment that has failed this often in a row will not mend itself.
pub const MOST_ENVIRONMENT_FAILURES: usize = 2;

#[derive(Args)]
pub struct HuntArgs {
    #[command(flatten)]
    selection: Selection,
    /// How many seeds to try
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u64).range(1..=10_000))]
    runs: u64,
    /// The first seed; the others follow it [default: random]
    #[arg(long)]
    seed: Option<u64>,
    /// How many clusters at once; three native control planes need 2 cores and 2 GiB [default: as many as fit]
    #[arg(long, short)]
    jobs: Option<NonZeroUsize>,
    #[command(flatten)]
    episodes: Episodes,
    /// Then drop faults and steps while the commonest failure persists, and write minimized.yaml
    #[arg(long)]
    minimize: bool,
    /// The most runs that --minimize may make
    #[arg(long, default_value_t = 30, value_name = "N", requires = "minimize")]
    minimize_runs: usize,
    /// The folder of the hunt [default: under reports/runs]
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

struct Hunter<'a> {
    arguments: &'a HuntArgs,
    source: Source,
    choice: Choice,
    name: String,
    first_seed: u64,
    out: PathBuf,
    session: Session,
    state: Mutex<State>,
}

struct State {
    /// In the order of their seeds.
    runs: Vec<Finished>,
    environment_failures: usize,
    file: FindingFile,
}

pub fn hunt(arguments: &HuntArgs) -> Result<Status, Failure> {
    let Ok([(source, choice)]) = <[_; 1]>::try_from(Mistakes::gather(arguments.selection.sources())?) else {
        return Err(Mistakes::one("a hunt takes one scenario").into());
    };
    let begun = arguments.out.as_ref().filter(|_| arguments.resume).and_then(|out| first_seed_in(&out.join(HUNT)));
    let first_seed = arguments.seed.or(begun).unwrap_or_else(random_seed);
    let sample = Job::load(&source, &Choice { seed: first_seed, ..choice.clone() })?;
    arguments.consent.check([&sample])?;
    arguments.episodes.check(&sample)?;
    let out = arguments.out.clone().unwrap_or_else(|| new_folder(&format!("hunt-{}", sample.name("-"))));
    CampaignFolder::check_vacant(&out)?;
    RunFolder::check_spares(&out, sample.original_file.as_ref())?;

    let mut session = Session::for_jobs(sample.needs_engine(), true)?;
    let parallelism = session.runs_at_once(arguments.jobs, &sample).min(arguments.runs as usize);
    let (name, file) = (sample.name("/"), FindingFile::begin(&out, HUNT, arguments.resume)?);
    note(format!("{name}: {} seeds from {first_seed}, {parallelism} at a time, in {}", arguments.runs, out.display()));
    let state = Mutex::new(State { runs: Vec::new(), environment_failures: 0, file });
    Hunter { arguments, source, choice, name, first_seed, out, session, state }.hunt(parallelism)
}

impl Hunter<'_> {
    fn hunt(&self, parallelism: usize) -> Result<Status, Failure> {
        self.save(&mut self.state.lock(), true)?;
        let failure = self.run_in_parallel(parallelism);
        let (mut state, interrupt) = (self.state.lock(), &self.session.environment.interrupt);
        let is_cut = interrupt.is_cancelled() || (state.runs.len() as u64) < self.arguments.runs;
        let mut found = self.save(&mut state, is_cut || self.arguments.minimize)?;
        if self.arguments.minimize && !is_cut {
            let group = found.groups.first().filter(|_| failure.is_none());
            found.minimized = group.map(|group| minimize(self, group)).transpose()?;
            found.progress.interrupted = interrupt.is_cancelled();
            state.file.save(&found, found.document())?;
        }
        self.arguments.output.show(&found, || found.document().plain());
        let failure_status = failure.map(|error| Failure::from(error).report());
        let worst = state.runs.iter().map(|run| Status::from(run.result.outcome)).chain(failure_status).max();
        Ok(if interrupt.is_cancelled() { Status::Interrupted } else { worst.unwrap_or(Status::Inconclusive) })
    }

    fn save(&self, State { runs, file, .. }: &mut State, interrupted: bool) -> Result<Hunt> {
        let progress = CampaignProgress { first_seed: self.first_seed, interrupted };
        let found = Hunt::new(self.name.clone(), self.arguments.runs as usize, runs, progress);
        file.save(&found, found.document()).map(|()| found)
    }

    /// Another seed can draw another driver, or another file.
    fn job_of(&self, seed: u64) -> Result<Job, Mistakes> {
        let job = Job::load(&self.source, &Choice { seed, ..self.choice.clone() })?;
        self.arguments.consent.check([&job]).map(|()| job)
    }

    /// Returns what ended the hunt early, if anything did.
    fn run_in_parallel(&self, parallelism: usize) -> Option<anyhow::Error> {
        let (due, failure) = (Mutex::new(0..self.arguments.runs), Mutex::new(None));
        let is_on = || failure.lock().is_none() && !self.session.environment.interrupt.is_cancelled();
        let batch = self.arguments.episodes.count().get().min((self.arguments.runs as usize).div_ceil(parallelism));
        let next = || Some(Vec::from_iter(due.lock().by_ref().take(batch))).filter(|next| !next.is_empty() && is_on());
        std::thread::scope(|scope| {
            for _ in 0..parallelism {
                scope.spawn(|| {
                    while let Some(numbers) = next() {
                        if let Err(error) = self.attempt(&numbers) {
                            *failure.lock() = Some(error);
                        }
                    }
                });
            }
        });
        failure.into_inner()
    }

    fn attempt(&self, numbers: &[u64]) -> Result<()> {
        let seeds = numbers.iter().map(|number| self.first_seed.wrapping_add(*number));
        let due = seeds.map(|seed| Ok((self.job_of(seed)?, self.out.join(format!("seed-{seed}")))));
        let due = due.collect::<Result<Vec<_>>>()?;
        self.session.run_episodes(&due, self.arguments.resume, has_completed, |finished| self.take(finished))
    }

    fn take(&self, finished: Finished) -> Result<()> {
        let (seed, runs) = (finished.result.seed, self.arguments.runs);
        let (mut state, result) = (self.state.lock(), &finished.result);
        let draws = list(result.draws.iter().take(3).map(|(place, value)| format!("{place} is {value}")));
        let draws = if draws.is_empty() { draws } else { format!(" ({draws})") };
        note(format!("[{}/{runs}] seed {seed}{draws}: {}", state.runs.len() + 1, outcome(result)));
        let failure = match &result.ending {
            Some(Ending::Failed(cause)) if !result.outcome.is_verdict() => Some(cause.clone()),
            _ => None,
        };
        state.environment_failures = failure.as_ref().map_or(0, |_| state.environment_failures + 1);
        state.file.add_run(&finished.folder)?;
        let place = state.runs.partition_point(|run| run.result.seed < seed);
        state.runs.insert(place, finished);
        if state.file.is_due() {
            self.save(&mut state, true)?;
        }
        let is_hopeless = state.environment_failures >= MOST_ENVIRONMENT_FAILURES.min(runs as usize);
        failure.filter(|_| is_hopeless).map_or(Ok(()), |cause| Err(anyhow::anyhow!(cause)))
    }
}

fn minimize(hunter: &Hunter, group: &Group) -> Result<Minimized> {
    let (Hunter { session, out, .. }, most_runs, resume) =
        (hunter, hunter.arguments.minimize_runs, hunter.arguments.resume);
    let failing = RunFolder::existing(&group.runs.example)?.open()?;
    let mut violated: Vec<_> = failing.result.violated().into_iter().map(str::to_owned).collect();
    let mut runs = 0;
    let mut attempt = |smaller: &Value| {
        let Ok(job) = Job::repeating(&failing, &Source::new("the smaller scenario", yaml::to_string(smaller)?)) else {
            return anyhow::Ok(Trial::Passes);
        };
        if runs == most_runs || session.environment.interrupt.is_cancelled() {
            return Ok(Trial::GiveUp);
        }
        runs += 1;
        let Finished { result, .. } =
            session.run_or_resume(&job, &out.join(format!("minimize-{runs}")), resume, has_completed)?;
        note(format!("[minimize {runs}] {}", outcome(&result)));
        // Another failure, or one in a run that did not go as written, is not the one that is being explained.
        let is_same = result.first_violation().is_some_and(|(name, _)| name == group.invariant);
        Ok(match result.ending {
            Some(Ending::Completed) if is_same && result.deviations.len() <= failing.result.deviations.len() => {
                violated = result.violated().into_iter().map(str::to_owned).collect();
                Trial::Fails
            }
            Some(Ending::Completed) => Trial::Passes,
            _ => Trial::GiveUp,
        })
    };
    // The folder's copy has its secrets hidden.
    let whole = hunter.job_of(failing.run.seed)?;
    let mut shrunk = shrink(whole.scenario.as_written()?, |smaller| {
        attempt(smaller).unwrap_or_else(|error| {
            note(format!("error: {error:#}"));
            Trial::GiveUp
        })
    });
    if let Some(fields) = shrunk.scenario.as_object_mut() {
        // They are filled in, and would change nothing.
        fields.shift_remove("params");
        fields.insert("expect".into(), json!({"violated": violated}));
    }
    let (file, stored) = (out.join(MINIMIZED), Stored::of_tree(shrunk.scenario, &whole)?);
    write_file(&file, &stored.text)?;
    let dropped = shrunk.dropped.iter().map(|part| stored.secrets.hide(part).into_owned()).collect();
    Ok(Minimized { file, dropped, runs, complete: shrunk.complete })
}
