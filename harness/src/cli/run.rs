//! `rollproof run`.

use std::path::PathBuf;

use clap::Args;

use super::session::{Session, folder_among, random_seed};
use super::{Failure, Selection, Status, say};
use crate::history::Ending;
use crate::plan;
use crate::report::render;
use crate::run::{Finished, Job, RunFolder};
use crate::scenario::{Choice, Mistakes};

#[derive(Args)]
pub struct RunArgs {
    #[command(flatten)]
    selection: Selection,
    /// The seed of whatever the scenario leaves to chance [default: random]
    #[arg(long)]
    seed: Option<u64>,
    /// The run's folder; with several scenarios, the folder of their folders [default: under reports/runs]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Leave the cluster up, and print how to reach it
    #[arg(long)]
    keep: bool,
}

pub fn run(arguments: &RunArgs) -> Result<Status, Failure> {
    let seed = arguments.seed.unwrap_or_else(random_seed);
    let jobs = Mistakes::gather(arguments.selection.sources().into_iter().map(|source| {
        let (source, choice) = source?;
        Ok(Job { scenario: plan::load(&source, &Choice { seed, ..choice.clone() })?, variant: choice.variant, seed })
    }))?;
    let folder_of = |job| match (&arguments.out, jobs.len()) {
        (Some(out), 1) => RunFolder::vacant(out.clone()),
        (out, _) => RunFolder::vacant(folder_among(out.as_deref(), job)),
    };
    let folders = jobs.iter().map(folder_of).collect::<Result<Vec<_>, _>>().map_err(Failure::bad_input)?;

    let mut session = Session::for_jobs(jobs.iter().any(Job::needs_engine), false)?;
    session.venue.keep = arguments.keep;
    let mut worst = Status::Held;
    for (job, folder) in jobs.iter().zip(&folders) {
        worst = worst.max(session.run(job, folder).map_or_else(|error| Failure::from(error).report(), show));
        if session.venue.interrupt.is_cancelled() {
            return Ok(Status::Interrupted);
        }
    }
    Ok(worst)
}

pub fn show(Finished { result, folder, kept }: Finished) -> Status {
    if result.came_up {
        say(format!("\n{}", render(&result, &folder)));
    } else {
        say(crate::text::printable(&format!("Run folder: {}", folder.display())));
    }
    kept.into_iter().for_each(|instructions| say(format!("\n{instructions}")));
    if let Some(Ending::Failed(error)) = &result.ending {
        Failure::from(anyhow::anyhow!("{error}")).report();
    }
    Status::of_run(&result)
}
