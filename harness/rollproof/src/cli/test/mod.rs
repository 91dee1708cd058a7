//! `rollproof test`. It has libtest's flags and output, so `cargo test` and nextest run the same cases through it.

mod cases;

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use anyhow::Result;
use clap::Args;
use libtest_mimic::{Arguments, Completion, Failed, Trial};
use parking_lot::Mutex;

use rollproof_cluster::secret::Secrets;
use rollproof_core::history::Ending;
use rollproof_core::text::printable;
use rollproof_judge::invariant::Verdict;
use rollproof_judge::report::{RunResult, render};
use rollproof_scenario::Mistakes;

use super::output::note;
use super::report::earlier_runs;
use super::session::{Session, new_folder, random_seed};
use super::{Consent, Failure, Status};
use crate::campaign::collection::{Collection, check_vacant};
use crate::campaign::suite::{self, State, Suite};
use crate::run::{Job, RunFolder};
use cases::{Case, Scope};

#[derive(Args)]
pub struct TestArgs {
    #[command(flatten)]
    scope: Scope,
    /// The folder of the runs' folders, and of their index [default: under reports/runs]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Keep the results that --out has, and run only the rest
    #[arg(long, requires = "out")]
    resume: bool,
    /// Say in the index what newly fails compared with the runs in this folder
    #[arg(long, value_name = "DIR")]
    compare: Option<PathBuf>,
    /// The seed of every run [default: random]
    #[arg(long)]
    seed: Option<u64>,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    libtest: Arguments,
}

struct Runner {
    /// Opened by the first case that runs, so that `--list` needs no engine.
    session: OnceLock<Result<Session>>,
    needs_engine: bool,
    out: PathBuf,
    resume: bool,
    suite: Mutex<Suite>,
    worst: Mutex<Status>,
}

pub fn test(arguments: TestArgs) -> Result<Status, Failure> {
    let TestArgs { scope, out, resume, compare, seed, consent, mut libtest } = arguments;
    let out = out.unwrap_or_else(|| new_folder("test"));
    let earlier = earlier_runs(compare.as_deref())?;
    let begun = check_vacant(&out).and_then(|()| Suite::read(&out)).map_err(Failure::bad_input)?.filter(|_| resume);
    let seed = seed.or(begun.map(|suite| suite.seed)).unwrap_or_else(random_seed);
    let mut cases = scope.cases(seed, &libtest)?;
    // Under cargo, one filter goes to every test binary, and most of them have no match.
    let may_be_empty = libtest.list || std::env::var_os("ROLLPROOF_TEST_MAY_BE_EMPTY").is_some();
    if !may_be_empty && !cases.iter().any(|case| case.is_due(&libtest)) {
        let help = "`rollproof test --list` names them; nightly ones need --include-ignored";
        return Err(Mistakes::one(format!("no case was run\n  help: {help}")).into());
    }
    if let Some(shard) = scope.shard {
        let mut turns = 0..;
        cases.retain(|case| case.is_due(&libtest) && turns.next().is_some_and(|turn| shard.has(turn)));
    }
    let due: Vec<_> = cases.iter().filter(|case| case.is_due(&libtest)).collect();
    consent.check(due.iter().filter(|_| !libtest.list).map(|case| &case.job))?;
    let leaves_files = !libtest.list && (!due.is_empty() || scope.shard.is_some());
    let planned =
        due.iter().map(|case| suite::Case { name: case.name.clone(), folder: case.folder(), state: State::Due });
    let runner = Arc::new(Runner {
        session: OnceLock::new(),
        needs_engine: due.iter().any(|case| case.job.needs_engine()),
        suite: Mutex::new(Suite::new(seed, scope.shard, planned.collect())),
        worst: Mutex::new(Status::Held),
        out,
        resume,
    });
    if leaves_files {
        runner.suite.lock().write(&runner.out)?;
    }
    let trials = cases.into_iter().map(|case| {
        let (runner, name, is_ignored) = (runner.clone(), case.name.clone(), case.is_ignored);
        Trial::ignorable_test(name, move || runner.test(&case)).with_ignored_flag(is_ignored)
    });
    // A cluster takes all of a small machine.
    libtest.test_threads.get_or_insert(1);
    let conclusion = libtest_mimic::run(&libtest, trials.collect());
    if leaves_files {
        match Collection::of_suite(&runner.out)
            .and_then(|runs| runs.write_index(&runner.out, earlier.as_deref(), false))
        {
            Ok(_) => note(format!("Index: {}", runner.out.join("index.html").display())),
            Err(error) => runner.note(Failure::from(error).report()),
        }
    }
    let worst = *runner.worst.lock();
    Ok(if conclusion.has_failed() && worst == Status::Held { Status::Violated } else { worst })
}

fn missing_image(session: &Session, job: &Job) -> Option<String> {
    let wanted = rollproof_scenario::validate(&job.scenario, &Default::default()).needs.node_images?;
    session.runtime.block_on(session.environment.images().ok()?.missing(&wanted)).ok()?
}

/// The result of this very job, if it has run to its end here. One that failed stands too: a resumption is no retry.
fn kept_result(folder: &RunFolder, job: &Job) -> Option<RunResult> {
    let run_record = folder.open().ok()?;
    let as_stored = Secrets::of_environment().hide(&job.scenario.to_yaml().ok()?).into_owned();
    let is_same = run_record.run.seed == job.seed && run_record.scenario.to_yaml().ok()? == as_stored;
    (is_same && run_record.result.ending == Some(Ending::Completed) && folder.write_reports(&run_record).is_ok())
        .then_some(run_record.result)
}

impl Runner {
    fn note(&self, status: Status) {
        let mut worst = self.worst.lock();
        *worst = status.max(*worst);
    }

    fn mark(&self, case: &Case, state: State) -> Result<()> {
        let mut suite = self.suite.lock();
        suite
            .cases
            .iter_mut()
            .filter(|planned| planned.name == case.name)
            .for_each(|planned| planned.state = state.clone());
        suite.write(&self.out)
    }

    fn test(&self, case: &Case) -> Result<Completion, Failed> {
        self.run(case).unwrap_or_else(|error| {
            let _ = self.mark(case, State::CouldNotRun(Secrets::of_environment().hide(&format!("{error:#}")).into()));
            self.note(Status::EnvironmentFailed);
            Err(printable(&format!("{error:#}")).into())
        })
    }

    fn run(&self, case: &Case) -> Result<Result<Completion, Failed>> {
        let folder = RunFolder::vacant(self.out.join(case.folder()))?;
        if let Some(result) = self.resume.then(|| kept_result(&folder, &case.job)).flatten() {
            self.mark(case, State::Begun)?;
            return Ok(self.compare(&result, case, &folder));
        }
        let skip = |status, state: fn(String) -> State, why: String| {
            self.note(status);
            self.mark(case, state(why.clone())).map(|()| Ok(Completion::ignored_with(printable(&why))))
        };
        let session = match self.session.get_or_init(|| Session::for_jobs(self.needs_engine, true)) {
            Ok(session) if session.environment.interrupt.is_cancelled() => {
                return skip(Status::Interrupted, State::CouldNotRun, "interrupted".into());
            }
            Ok(session) => session,
            Err(error) => return skip(Status::EnvironmentFailed, State::CouldNotRun, format!("{error:#}")),
        };
        // Unlike a missing engine, this does not decide the exit code.
        if let Some(image) = missing_image(session, &case.job) {
            return skip(Status::Held, State::Skipped, format!("the engine has no image {image}; `docker pull` it"));
        }
        self.mark(case, State::Begun)?;
        Ok(self.compare(&session.run(&case.job, &folder)?.result, case, &folder))
    }

    fn compare(&self, result: &RunResult, case: &Case, folder: &RunFolder) -> Result<Completion, Failed> {
        let (status, outcome) = match (&result.ending, result.unmet_expectation(&case.job.scenario.expect)) {
            (Some(Ending::Interrupted), _) => (Status::Interrupted, Ok(Completion::ignored_with("interrupted"))),
            (Some(Ending::Failed(error)), _) => (Status::EnvironmentFailed, Err(printable(error).into())),
            (_, None) => (Status::Held, Ok(Completion::Completed)),
            (_, Some(unmet_expectation)) => {
                let status =
                    if result.verdict == Verdict::Inconclusive { Status::Inconclusive } else { Status::Violated };
                (status, Err(format!("{}\n\n{}", printable(&unmet_expectation), render(result, folder.path())).into()))
            }
        };
        self.note(status);
        outcome
    }
}
