//! `rollproof explore`.

mod search;

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::Args;

use rollproof_core::value::Period;
use rollproof_scenario::explore::Space;
use rollproof_scenario::{Choice, Mistakes};

use super::output::{Output, note};
use super::rehearse::CopyArgs;
use super::selection::Selection;
use super::session::{Session, new_folder, random_seed};
use super::{Consent, Failure, Status};
use crate::campaign::explore::Corpus;
use crate::campaign::folder::{CampaignFolder, EXPLORE, FindingFile};
use crate::campaign::suite::Shard;
use crate::run::{Job, RunFolder};
use search::Search;

#[derive(Args)]
pub struct ExploreArgs {
    #[command(flatten)]
    selection: Selection,
    /// Begin no run that would end after this long
    #[arg(long, value_name = "DURATION")]
    time: Period,
    /// SCENARIO is a capture's folder or an etcd snapshot, and its copy is upgraded to this
    #[arg(long, value_name = "VERSION", conflicts_with_all = ["variant", "settings"])]
    to: Option<String>,
    /// The most plans to try, beside the runs that confirm and shrink [default: as many as there is time for]
    #[arg(long, value_parser = clap::value_parser!(u64).range(1..))]
    runs: Option<u64>,
    /// The first seed; the others follow it [default: random]
    #[arg(long)]
    seed: Option<u64>,
    /// How many clusters at once; three native control planes need 2 cores and 2 GiB [default: as many as fit]
    #[arg(long, short)]
    jobs: Option<NonZeroUsize>,
    /// As for hunt, but always on
    #[arg(long)]
    minimize: bool,
    /// The most runs that shrinking one find may take
    #[arg(long, default_value_t = 30, value_name = "N")]
    minimize_runs: usize,
    /// Run only this share of the seeds; --resume merges all shards' corpora in one folder
    #[arg(long, value_name = "I/N", requires = "seed")]
    shard: Option<Shard>,
    /// The folder of the search [default: under reports/runs]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Go on from the corpus that --out has, for --time more
    #[arg(long, requires = "out")]
    resume: bool,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    output: Output,
}

impl ExploreArgs {
    fn job(&self, seed: u64) -> Result<Job, Failure> {
        let one = || Mistakes::one("a search takes one scenario, or one capture and --to");
        match (&self.to, &self.selection.scenarios[..]) {
            (Some(to), [path]) => CopyArgs::to(to).job_of(path, seed).map_err(Failure::bad_input),
            (Some(_), _) => Err(one().into()),
            (None, _) => {
                let [(source, choice)] =
                    <[_; 1]>::try_from(Mistakes::gather(self.selection.sources())?).map_err(|_| one())?;
                Ok(Job::load(&source, &Choice { seed, ..choice })?)
            }
        }
    }
}

pub fn explore(arguments: &ExploreArgs) -> Result<Status, Failure> {
    let stored = arguments.out.as_deref().filter(|_| arguments.resume).map(Corpus::read).transpose();
    let mut corpus = stored.map_err(Failure::bad_input)?.flatten().unwrap_or_else(|| Corpus::new(random_seed()));
    corpus.first_seed = arguments.seed.unwrap_or(corpus.first_seed);
    let job = arguments.job(corpus.first_seed)?;
    Space::around(job.scenario.clone()).map_err(Failure::bad_input)?;
    arguments.consent.check([&job])?;
    let out = arguments.out.clone().unwrap_or_else(|| new_folder(&format!("explore-{}", job.name("-"))));
    CampaignFolder::check_vacant(&out)?;
    RunFolder::check_spares(&out, job.original_file.as_ref())?;

    let mut session = Session::for_jobs(true, true)?;
    let at_once = session.runs_at_once(arguments.jobs, &job);
    let (job, _) = session.runtime.block_on(session.environment.look_up(&job))?;
    let file = FindingFile::begin(&out, EXPLORE, arguments.resume)?;
    if !arguments.resume {
        Corpus::set_aside(&out)?;
    }
    note(format!("{}: for {}, {at_once} at a time, in {}", job.name("/"), arguments.time, out.display()));
    Search::new(arguments, session, job, out, corpus, file)?.run(at_once)
}
