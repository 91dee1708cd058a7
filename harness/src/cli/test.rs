//! `rollproof test`. It speaks libtest's language, so `cargo test` and nextest run the same cases through it.

use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use clap::Args;
use libtest_mimic::{Arguments, Completion, Failed, Trial};
use parking_lot::Mutex;

use super::session::{Session, folder_among, random_seed};
use super::{Failure, Status};
use crate::history::Ending;
use crate::invariant::Verdict;
use crate::plan;
use crate::report::render;
use crate::run::{Job, RunFolder};
use crate::scenario::{self, Choice, Mistakes, Source};
use crate::text::printable;

/// Cases with this tag run only with `--ignored` or `--include-ignored`.
const NIGHTLY: &str = "nightly";

#[derive(Args)]
pub struct TestArgs {
    /// Test this file or folder instead of the built-in scenarios
    #[arg(long, value_name = "SCENARIO")]
    scenarios: Vec<PathBuf>,
    /// The folder of the runs' folders [default: reports/runs]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// The seed of every run [default: random]
    #[arg(long)]
    seed: Option<u64>,
    #[command(flatten)]
    libtest: Arguments,
}

struct Suite {
    /// Opened by the first case that runs, so that `--list` needs no engine.
    session: LazyLock<anyhow::Result<Session>, Box<dyn FnOnce() -> anyhow::Result<Session> + Send>>,
    out: Option<PathBuf>,
    worst: Mutex<Status>,
}

pub fn test(mut arguments: TestArgs) -> Result<Status, Failure> {
    let sources = match &arguments.scenarios[..] {
        [] => scenario::built_in().into_iter().map(Ok).collect(),
        named => named.iter().flat_map(|argument| scenario::find(argument)).collect::<Vec<_>>(),
    };
    let seed = arguments.seed.unwrap_or_else(random_seed);
    let cases = Mistakes::gather(sources.into_iter().map(|source| cases(&source?, seed)))?;
    let need_engine = cases.iter().flatten().any(|(job, _)| job.needs_engine());
    let session: Box<dyn FnOnce() -> _ + Send> = Box::new(move || Session::for_jobs(need_engine, true));
    let suite =
        Arc::new(Suite { session: LazyLock::new(session), out: arguments.out, worst: Mutex::new(Status::Held) });
    let trials = cases.into_iter().flatten().map(|(job, is_nightly)| {
        let name = job.variant.iter().fold(job.scenario.name.to_string(), |name, variant| format!("{name}::{variant}"));
        let suite = suite.clone();
        Trial::ignorable_test(name, move || suite.run(&job)).with_ignored_flag(is_nightly)
    });
    // A cluster takes all of a small machine.
    arguments.libtest.test_threads.get_or_insert(1);
    let conclusion = libtest_mimic::run(&arguments.libtest, trials.collect());
    let worst = *suite.worst.lock();
    let ran_nothing = conclusion.num_passed + conclusion.num_failed == 0 && worst == Status::Held;
    // Under cargo, one filter goes to every test binary, and most of them have no match.
    if ran_nothing && !arguments.libtest.list && std::env::var_os("ROLLPROOF_TEST_MAY_BE_EMPTY").is_none() {
        return Err(Mistakes::one(
            "no case was run\n  help: `rollproof test --list` names them; nightly ones need --include-ignored",
        )
        .into());
    }
    Ok(if conclusion.has_failed() && worst == Status::Held { Status::Violated } else { worst })
}

fn cases(source: &Source, seed: u64) -> Result<Vec<(Job, bool)>, Mistakes> {
    let as_written = plan::load(source, &Choice::default())?;
    Mistakes::gather(as_written.cases().into_iter().map(|variant| {
        let scenario = plan::load(source, &Choice { variant: variant.cloned(), seed, ..Choice::default() })?;
        Ok((Job { scenario, variant: variant.cloned(), seed }, as_written.has_tag(variant, NIGHTLY)))
    }))
}

fn missing_image(session: &Session, job: &Job) -> Option<String> {
    let wanted = plan::review(&job.scenario, &Default::default()).needs.node_images?;
    session.runtime.block_on(session.venue.images().ok()?.missing(&wanted)).ok()?
}

impl Suite {
    fn note(&self, status: Status) {
        let mut worst = self.worst.lock();
        *worst = status.max(*worst);
    }

    fn run(&self, job: &Job) -> Result<Completion, Failed> {
        let skip = |status, why: String| {
            self.note(status);
            Ok(Completion::ignored_with(printable(&why)))
        };
        let session = match &*self.session {
            Ok(session) if session.venue.interrupt.is_cancelled() => {
                return skip(Status::Interrupted, "interrupted".into());
            }
            Ok(session) => session,
            Err(error) => return skip(Status::EnvironmentFailed, format!("{error:#}")),
        };
        // Unlike a missing engine, this leaves the other cases their say.
        if let Some(image) = missing_image(session, job) {
            return skip(Status::Held, format!("the engine has no image {image}; `docker pull` it"));
        }
        let fail = |status, why: String| {
            self.note(status);
            Err(Failed::from(why))
        };
        let finished = match RunFolder::vacant(folder_among(self.out.as_deref(), job))
            .and_then(|folder| session.run(job, &folder))
        {
            Ok(finished) => finished,
            Err(error) => return fail(Status::EnvironmentFailed, printable(&format!("{error:#}"))),
        };
        let result = &finished.result;
        match (&result.ending, result.surprise(&job.scenario.expect)) {
            (Some(Ending::Interrupted), _) => skip(Status::Interrupted, "interrupted".into()),
            (Some(Ending::Failed(error)), _) => fail(Status::EnvironmentFailed, printable(error)),
            (_, None) => Ok(Completion::Completed),
            (_, Some(surprise)) => {
                let status =
                    if result.verdict == Verdict::Inconclusive { Status::Inconclusive } else { Status::Violated };
                fail(status, format!("{}\n\n{}", printable(&surprise), render(result, &finished.folder)))
            }
        }
    }
}
