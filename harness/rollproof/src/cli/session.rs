//! What every command that uses the engine starts with: a runtime, logging, and signal handlers.

use std::mem::ManuallyDrop;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use indicatif::MultiProgress;
use nix::sys::signal::Signal;
use tokio::runtime::Runtime;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use rollproof_core::text::brief;
use rollproof_engine::docker::Engine;
use rollproof_judge::report::{Finished, RunResult};

use super::output::note;
use super::progress::{self, Terminal};
use crate::campaign::resume::Resumption;
use crate::run::{self, ConcurrencyLimit, Demand, Environment, Job, Resources, RunFolder, SizeLimit};

/// A run's steps are nested futures on one thread. In a development build, a rollout needs more than a thread's usual 2 MiB.
const RUN_STACK: usize = 64 << 20;

const DEFAULT_RUNS: &str = "reports/runs";
const DUPLICATE_SIGNAL_WINDOW: Duration = Duration::from_millis(500);

pub struct Session {
    /// Dropping it would wait for a credential plugin that hangs.
    pub runtime: ManuallyDrop<Runtime>,
    pub environment: Environment,
}

impl Session {
    /// A `quiet` session shows warnings only.
    pub fn open(quiet: bool) -> Result<Self> {
        Self::without_engine(quiet)?.with_engine_if(true)
    }

    pub fn for_jobs(need_engine: bool, quiet: bool) -> Result<Self> {
        Self::without_engine(quiet)?.with_engine_if(need_engine)?.catch_signals()
    }

    pub fn with_engine_if(mut self, is_needed: bool) -> Result<Self> {
        self.environment.engine = is_needed.then(|| self.runtime.block_on(Engine::connect())).transpose()?;
        Ok(self)
    }

    pub fn without_engine(quiet: bool) -> Result<Self> {
        rollproof_agent::net::install_crypto();
        // Each request that hangs holds a socket, and through the relay two.
        rollproof_agent::open_files::raise_limit();
        let bars = MultiProgress::new();
        progress::start_logging(&bars, quiet);
        let (runtime, size_limit) = (Runtime::new()?, SizeLimit::from_environment()?);
        Ok(Self {
            runtime: ManuallyDrop::new(runtime),
            environment: Environment {
                engine: None,
                bars,
                interrupt: CancellationToken::new(),
                asked_to_end: Arc::default(),
                size_limit,
                concurrency: ConcurrencyLimit::from_environment()?,
                trials: Arc::default(),
                answers: Arc::default(),
                keep: false,
                pause: None,
            },
        })
    }

    /// From now on Ctrl-C, SIGTERM and a closed terminal end a run in good order.
    pub fn catch_signals(self) -> Result<Self> {
        // Under `nohup` it stays ignored, which the commands of a run then inherit.
        let hang_up = Some(Signal::SIGHUP).filter(|signal| !is_ignored(*signal));
        for kind in [Signal::SIGINT, Signal::SIGTERM].into_iter().chain(hang_up) {
            let mut signals = self.runtime.block_on(async { signal(SignalKind::from_raw(kind as i32)) })?;
            let Environment { interrupt, asked_to_end, .. } = self.environment.clone();
            self.runtime.spawn(async move {
                signals.recv().await;
                if kind != Signal::SIGHUP {
                    let _ = asked_to_end.set(kind);
                }
                interrupt.cancel();
                // The engine, or a user's own tear-down command, may hang.
                if kind == Signal::SIGINT {
                    // A wrapper such as `cargo run` or `timeout` may pass the first on a second time.
                    let _ = tokio::time::timeout(DUPLICATE_SIGNAL_WINDOW, async {
                        while signals.recv().await.is_some() {}
                    })
                    .await;
                    signals.recv().await;
                    std::process::exit(130);
                }
            });
        }
        Ok(self)
    }

    /// How many runs like `job` to have under way. If the user has `asked` for a number, none of them waits for room.
    pub fn runs_at_once(&mut self, asked: Option<NonZeroUsize>, job: &Job) -> usize {
        let environment = &mut self.environment;
        if asked.is_some_and(|asked| asked.get() > 1) {
            environment.concurrency = ConcurrencyLimit::Unlimited;
        }
        // An external cluster is one for all runs.
        let room = environment.engine.as_ref().filter(|_| job.needs_engine()).map(Resources::of);
        let fitting = room.map(|room| environment.concurrency.runs_at_once(room, Demand::of(&job.scenario)));
        asked.map(NonZeroUsize::get).or(fitting).unwrap_or(1)
    }

    pub fn run(&self, job: &Job, folder: &RunFolder) -> Result<Finished> {
        self.run_with_episodes(job, &[], folder)
    }

    /// The steps of the `later` jobs follow on the same cluster, for as long as it recovers from each.
    pub fn run_with_episodes(&self, job: &Job, later: &[Job], folder: &RunFolder) -> Result<Finished> {
        // A user's command has the terminal, and a status line would overwrite its prompts.
        let progress = Arc::new(Terminal::new(job.needs_engine().then_some(&self.environment.bars)));
        let work = || self.runtime.block_on(run::run(job, later, &self.environment, folder, progress.clone()));
        let ended = std::thread::scope(|scope| {
            std::thread::Builder::new().stack_size(RUN_STACK).spawn_scoped(scope, work).map(|thread| thread.join())
        });
        progress.clear();
        ended?.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    pub fn resumption(&self, job: &Job) -> Result<Resumption> {
        let (job, _) = self.runtime.block_on(self.environment.look_up(job))?;
        self.runtime.block_on(Resumption::of(&job, self.environment.engine.as_ref()))
    }

    /// If it may `resume`, it takes an earlier run of the job in `path` whose result `stands`.
    pub fn run_or_resume(
        &self,
        job: &Job,
        path: &Path,
        resume: bool,
        stands: fn(&RunResult) -> bool,
    ) -> Result<Finished> {
        let folder = RunFolder::claim(path)?;
        if !resume {
            return self.run(job, &folder);
        }
        let resumption = self.resumption(job)?;
        let earlier = resumption.kept(path, |result| stands(result) || result.to_confirm().is_some());
        let job = job.confirming(earlier.as_ref().and_then(|earlier| earlier.result.to_confirm()));
        let latest = earlier.filter(|earlier| earlier.result.to_confirm().is_none());
        let latest = latest.inspect(|_| note(format!("kept {} from before", path.display())));
        resumption.or_cut_violation(latest.map_or_else(|| self.run(&job, &folder), Ok)?, &folder)
    }
}

fn is_ignored(signal: Signal) -> bool {
    let status = procfs::process::Process::myself().and_then(|process| process.status());
    status.is_ok_and(|status| status.sigign & (1 << (signal as i32 - 1)) != 0)
}

/// The folder of one run among several: by name under `out`, or by name and time under the default folder.
pub fn folder_among(out: Option<&Path>, job: &Job) -> PathBuf {
    out.map_or_else(|| new_folder(&job.name("-")), |out| out.join(job.name("-")))
}

pub fn new_folder(name: &str) -> PathBuf {
    Path::new(DEFAULT_RUNS).join(stamped(name))
}

pub fn stamped(name: &str) -> String {
    let now = humantime::format_rfc3339_seconds(SystemTime::now()).to_string().replace(['-', ':'], "");
    format!("{name}-{now}-{:04x}", rand::random::<u16>())
}

/// One run among many, in one line.
pub fn outcome(result: &RunResult) -> String {
    let cause = result.cause_lines().first().map(|line| format!("; {}", brief(line, 160))).unwrap_or_default();
    format!("{}{} in {:.0}s{cause}", result.verdict, result.qualifier(), result.seconds.total)
}

/// Small enough to type, and for any JSON reader to keep exact.
pub fn random_seed() -> u64 {
    rand::random_range(0..1_000_000)
}
