//! `rollproof hunt`.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;
use parking_lot::Mutex;
use serde_json::{Value, json};

use rollproof_cluster::secret::Secrets;
use rollproof_core::component::Component;
use rollproof_core::history::Ending;
use rollproof_core::node::NodeName;
use rollproof_core::text::list;
use rollproof_core::yaml;
use rollproof_judge::report::Finished;
use rollproof_scenario::{Choice, Mistakes, Scenario, Source};

use super::output::{Output, note};
use super::selection::Selection;
use super::session::{Session, new_folder, outcome, random_seed};
use super::{Consent, Failure, Status};
use crate::campaign::collection::{check_vacant, write_finding};
use crate::campaign::hunt::{Group, Hunt, Minimized};
use crate::campaign::shrink::{Trial, shrink};
use crate::run::{ConcurrencyLimit, Job, RunFolder, write_file, write_json};

/// An environment that has failed this often in a row will not mend itself.
const MOST_ENVIRONMENT_FAILURES: usize = 2;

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
    /// Then drop faults and steps while the commonest failure persists, and write minimized.yaml
    #[arg(long)]
    minimize: bool,
    /// The most runs that --minimize may make
    #[arg(long, default_value_t = 30, value_name = "N", requires = "minimize")]
    minimize_runs: usize,
    /// The folder of the hunt [default: under reports/runs]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    output: Output,
}

pub fn hunt(arguments: &HuntArgs) -> Result<Status, Failure> {
    let Ok([(source, choice)]) = <[_; 1]>::try_from(Mistakes::gather(arguments.selection.sources())?) else {
        return Err(Mistakes::one("a hunt takes one scenario").into());
    };
    let first = arguments.seed.unwrap_or_else(random_seed);
    let job_of = |seed| Job::load(&source, &Choice { seed, ..choice.clone() });
    let sample = job_of(first)?;
    let jobs = (0..arguments.runs).map(|number| job_of(first.wrapping_add(number))).collect::<Result<Vec<_>, _>>()?;
    arguments.consent.check(&jobs)?;
    let out = arguments.out.clone().unwrap_or_else(|| new_folder(&format!("hunt-{}", sample.name("-"))));
    check_vacant(&out).map_err(Failure::bad_input)?;

    let mut session = Session::for_jobs(sample.needs_engine(), true)?;
    let parallelism =
        arguments.jobs.map_or_else(|| clusters_that_fit(&sample.scenario), NonZeroUsize::get).min(jobs.len());
    if parallelism > 1 {
        session.environment.concurrency = ConcurrencyLimit::Unlimited;
    }
    note(format!(
        "{}: {} seeds from {first}, {parallelism} at a time, in {}",
        sample.name("/"),
        jobs.len(),
        out.display()
    ));
    let (runs, failure) = run_in_parallel(&session, &jobs, parallelism, &out);
    let mut found = Hunt::new(sample.name("/"), jobs.len(), &runs);
    let save = |found: &Hunt| {
        write_json(&out.join("hunt.json"), found)?;
        write_finding(&out, &runs.iter().map(|run| run.folder.clone()).collect::<Vec<_>>(), found.document())
    };
    save(&found)?;
    if let Some(group) = found.groups.first().filter(|_| arguments.minimize && failure.is_none()) {
        found.minimized = Some(minimize(&session, &jobs, group, arguments.minimize_runs, &out)?);
        save(&found)?;
    }
    arguments.output.show(&found, || found.document().plain());
    let failure_status = failure.map(|error| Failure::from(error).report());
    let worst = runs.iter().map(|run| Status::of_run(&run.result)).chain(failure_status).max();
    Ok(if session.environment.interrupt.is_cancelled() {
        Status::Interrupted
    } else {
        worst.unwrap_or(Status::Inconclusive)
    })
}

/// A cluster that is short of processor time fails for reasons of its own, and those are not what is hunted.
fn clusters_that_fit(scenario: &Scenario) -> usize {
    let cluster = &scenario.cluster;
    let weigh = |node: &NodeName| if node.runs(Component::Apiserver) { 4 } else { 1 };
    let weight: usize = cluster.first_nodes().iter().map(weigh).sum();
    let weight = if cluster.driver.has_node_images() { weight * 2 } else { weight };
    // Three control planes weigh 12, and take 2 cores and 2 GiB.
    let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
    let memory = std::fs::read_to_string("/proc/meminfo").unwrap_or_default();
    let free =
        memory.lines().find_map(|line| line.strip_prefix("MemAvailable:")?.split_whitespace().next()?.parse().ok());
    let room = cores.min(free.unwrap_or(0_usize) >> 20) * 6;
    // An external cluster has no nodes of ours, and is one for all runs.
    room.checked_div(weight).unwrap_or(1).max(1)
}

/// The runs in the order of their seeds, and what ended the hunt early, if anything did.
fn run_in_parallel(
    session: &Session,
    jobs: &[Job],
    parallelism: usize,
    out: &Path,
) -> (Vec<Finished>, Option<anyhow::Error>) {
    let (due, done, failure) = (Mutex::new(jobs.iter()), Mutex::new(Vec::<Finished>::new()), Mutex::new(None));
    let next =
        || due.lock().next().filter(|_| failure.lock().is_none() && !session.environment.interrupt.is_cancelled());
    let attempt = |job: &Job| {
        let finished = session.run(job, &RunFolder::vacant(out.join(format!("seed-{}", job.seed)))?)?;
        let mut done = done.lock();
        let draws = list(finished.result.draws.iter().take(3).map(|(place, value)| format!("{place} is {value}")));
        let draws = if draws.is_empty() { draws } else { format!(" ({draws})") };
        note(format!("[{}/{}] seed {}{draws}: {}", done.len() + 1, jobs.len(), job.seed, outcome(&finished.result)));
        done.push(finished);
        let causes = done.iter().rev().map_while(|run| match &run.result.ending {
            Some(Ending::Failed(cause)) if !run.result.outcome.is_verdict() => Some(cause),
            _ => None,
        });
        causes
            .skip(MOST_ENVIRONMENT_FAILURES.min(jobs.len()) - 1)
            .map(|cause| Err(anyhow::anyhow!("{cause}")))
            .next()
            .unwrap_or(Ok(()))
    };
    std::thread::scope(|scope| {
        for _ in 0..parallelism {
            scope.spawn(|| {
                while let Some(job) = next() {
                    if let Err(error) = attempt(job) {
                        *failure.lock() = Some(error);
                    }
                }
            });
        }
    });
    let mut runs = done.into_inner();
    runs.sort_by_key(|run| run.result.seed);
    (runs, failure.into_inner())
}

fn minimize(session: &Session, jobs: &[Job], group: &Group, most_runs: usize, out: &Path) -> Result<Minimized> {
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
        let Finished { result, .. } = session.run(&job, &RunFolder::vacant(out.join(format!("minimize-{runs}")))?)?;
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
    let whole = jobs.iter().find(|job| job.seed == failing.run.seed).map_or(&failing.scenario, |job| &job.scenario);
    let mut shrunk = shrink(yaml::from_str(&whole.to_yaml()?)?, |smaller| {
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
    let file = out.join("minimized.yaml");
    write_file(&file, &Secrets::of_environment().hide(&yaml::to_string(&shrunk.scenario)?))?;
    Ok(Minimized { file, dropped: shrunk.dropped, runs, complete: shrunk.complete })
}
