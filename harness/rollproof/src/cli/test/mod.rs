//! `rollproof test`. It has libtest's flags and output, so `cargo test` and nextest run the same cases through it.

mod cases;

use std::panic::{self, AssertUnwindSafe};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use anyhow::{Result, anyhow};
use clap::Args;
use libtest_mimic::{Arguments, Completion, Conclusion, Failed, Trial};
use parking_lot::Mutex;

use rollproof_cluster::host::Lack;
use rollproof_cluster::secret::Secrets;
use rollproof_core::history::Ending;
use rollproof_core::text::{cause, printable};
use rollproof_judge::report::{RunResult, render};
use rollproof_scenario::Mistakes;

use super::output::note;
use super::report::earlier_runs;
use super::session::{Session, new_folder, random_seed};
use super::{Consent, Failure, Status};
use crate::campaign::collection::{Collection, OwnReports};
use crate::campaign::folder::CampaignFolder;
use crate::campaign::resume::has_completed;
use crate::campaign::suite::{self, State, Suite};
use crate::run::{Environment, Job, RunFolder, providers};
use cases::{Case, Scope};

#[derive(Args)]
pub struct TestArgs {
    #[command(flatten)]
    scope: Scope,
    /// The folder of the runs' folders, and of their index [default: under reports/runs]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Keep the results that --out has, unless their scenario or its files have changed, and run only the rest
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
    /// No case was asked for by name, so one whose image, etcd or provider is missing may be left out.
    is_whole_library: bool,
    suite: Mutex<Suite>,
    worst: Mutex<Status>,
}

pub fn test(arguments: TestArgs) -> Result<Status, Failure> {
    let TestArgs { scope, out, resume, compare, seed, consent, mut libtest } = arguments;
    let out = out.unwrap_or_else(|| new_folder("test"));
    let earlier = earlier_runs(compare.as_deref())?;
    CampaignFolder::check_vacant(&out)?;
    let begun = Suite::read(&out).map_err(Failure::bad_input)?.filter(|_| resume);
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
    due.iter().try_for_each(|case| RunFolder::check_spares(&out, case.job.original_file.as_ref()))?;
    let leaves_files = !libtest.list && (!due.is_empty() || scope.shard.is_some());
    let planned =
        due.iter().map(|case| suite::Case { name: case.name.clone(), folder: case.folder(), state: State::Due });
    let runner = Arc::new(Runner {
        session: OnceLock::new(),
        needs_engine: due.iter().any(|case| case.job.needs_engine()),
        suite: Mutex::new(Suite::new(seed, scope.shard, planned.collect())),
        worst: Mutex::new(Status::Held),
        is_whole_library: scope.is_built_in() && libtest.filter.is_none(),
        out,
        resume,
    });
    let folder = leaves_files.then(|| CampaignFolder::claim(&runner.out)).transpose()?;
    if let Some(folder) = &folder {
        folder.set_findings_aside(resume.then_some(suite::FILE))?;
        runner.suite.lock().write(&runner.out)?;
    }
    let trials = cases.into_iter().map(|case| {
        let (runner, name, is_ignored) = (runner.clone(), case.name.clone(), case.is_ignored);
        Trial::ignorable_test(name, move || runner.test(&case)).with_ignored_flag(is_ignored)
    });
    // A cluster takes all of a small machine.
    libtest.test_threads.get_or_insert(1);
    match run_trials(&libtest, trials.collect()) {
        Ok(conclusion) if conclusion.has_failed() && *runner.worst.lock() == Status::Held => {
            runner.note(Status::Violated);
        }
        Ok(_) => {}
        Err(error) => runner.note(Failure::from(error).report()),
    }
    if runner.suite.lock().has_only_skipped() {
        runner.note(Failure::from(anyhow!("no case could be run")).report());
    }
    if let Some(folder) = &folder {
        match Collection::of_suite(&runner.out)
            .and_then(|runs| runs.write_index(folder, earlier.as_deref(), OwnReports::Leave))
        {
            Ok(index) => note(format!("{}\nIndex: {}", index.title(), runner.out.join("index.html").display())),
            Err(error) => runner.note(Failure::from(error).report()),
        }
    }
    let worst = *runner.worst.lock();
    Ok(worst)
}

/// libtest-mimic panics if it cannot write its output.
fn run_trials(libtest: &Arguments, trials: Vec<Trial>) -> Result<Conclusion> {
    let usual = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        if !panic.location().is_some_and(|place| place.file().contains("libtest-mimic")) {
            usual(panic);
        }
    }));
    let conclusion = panic::catch_unwind(AssertUnwindSafe(|| libtest_mimic::run(libtest, trials)));
    conclusion.map_err(|_| anyhow!("cannot write to {}", libtest.logfile.as_deref().unwrap_or("standard output")))
}

/// A trial that cannot be made skips nothing. The run makes it again, and reports its failure.
async fn lack_of_host(job: &Job, environment: &Environment) -> Option<Lack> {
    environment.engine.as_ref().filter(|_| job.needs_engine())?;
    let (needs, local) = (job.needs(), Default::default());
    environment.in_sandbox(async |sandbox| environment.lack_for(&needs, &local, sandbox).await).await.ok()?
}

/// Why a case cannot be run here, if it needs what rollproof cannot build.
async fn lack_of(job: &Job, environment: &Environment) -> Option<String> {
    let (job, images) = (&environment.look_up(job).await.ok()?.0, environment.images().ok()?);
    let needs = job.needs();
    if let Some(why) = environment.answers.missing_etcd(&needs.releases(), &images).await {
        return Some(why);
    }
    if let Some(image) = images.missing(needs.node_images.as_ref()?).await.ok()? {
        return Some(format!("the engine has no image {image}; `docker pull` it"));
    }
    let is_released = needs.providers.iter().all(|build| build.0.release().is_some());
    providers::read(job, &images).await.err().filter(|_| is_released).map(|error| cause(&error))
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
            let _ = self.mark(
                case,
                State::CouldNotRun(Secrets::default().with_environment().hide(&format!("{error:#}")).into()),
            );
            self.note(Status::EnvironmentFailed);
            Err(printable(&format!("{error:#}")).into())
        })
    }

    fn run(&self, case: &Case) -> Result<Result<Completion, Failed>> {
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
        let folder = RunFolder::claim(&self.out.join(case.folder()))?;
        let stands =
            |result: &RunResult| has_completed(result) || result.meets(&case.job.scenario.expect) == Some(false);
        let resumption = self.resume.then(|| session.resumption(&case.job)).transpose()?;
        if let Some(mut kept) = resumption.and_then(|resumption| resumption.kept(folder.path(), stands)) {
            note(format!("kept {} from before", case.name));
            self.mark(case, State::Begun)?;
            // The interrupt was another process's.
            kept.result.ending.take_if(|ending| *ending == Ending::Interrupted);
            return Ok(self.compare(&kept.result, case, &folder));
        }
        if let Some(lack) = session.runtime.block_on(lack_of_host(&case.job, &session.environment)) {
            return skip(Status::Held, State::Skipped, lack.to_string());
        }
        if let Some(why) = session.runtime.block_on(lack_of(&case.job, &session.environment)) {
            return if self.is_whole_library {
                skip(Status::Held, State::Skipped, why)
            } else {
                skip(Status::EnvironmentFailed, State::CouldNotRun, why)
            };
        }
        self.mark(case, State::Begun)?;
        Ok(self.compare(&session.run(&case.job, &folder)?.result, case, &folder))
    }

    fn compare(&self, result: &RunResult, case: &Case, folder: &RunFolder) -> Result<Completion, Failed> {
        let expect = &case.job.scenario.expect;
        let failure = match &result.ending {
            Some(Ending::Failed(error)) => Some(error),
            _ => None,
        };
        let status = match (result.meets(expect), Status::of_run(result)) {
            (_, Status::Interrupted) => Status::Interrupted,
            (Some(true), _) => Status::Held,
            (Some(false), _) => Status::Violated,
            (None, _) if failure.is_some() => Status::EnvironmentFailed,
            (None, _) => Status::Inconclusive,
        };
        self.note(status);
        match status {
            Status::Held => Ok(Completion::Completed),
            Status::Interrupted => Ok(Completion::ignored_with("interrupted")),
            _ => {
                let why = failure.cloned().or(result.unmet_expectation(expect)).unwrap_or_default();
                Err(format!("{}\n\n{}", render(result, folder.path()), printable(&why)).into())
            }
        }
    }
}
