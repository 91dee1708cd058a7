//! What every command that uses the engine starts with: a runtime, logging, and signal handlers.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use indicatif::MultiProgress;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::runtime::Runtime;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use rollproof_core::text::brief;
use rollproof_engine::docker::Engine;
use rollproof_judge::report::{Finished, RunResult};

use super::progress::{self, Terminal};
use crate::run::{self, ConcurrencyLimit, Environment, Job, RunFolder, SizeLimit};

const DEFAULT_RUNS: &str = "reports/runs";
const DUPLICATE_SIGNAL_WINDOW: Duration = Duration::from_millis(500);

pub struct Session {
    pub runtime: Runtime,
    pub environment: Environment,
}

impl Session {
    /// A `quiet` session shows warnings only.
    pub fn open(quiet: bool) -> Result<Self> {
        let mut this = Self::without_engine(quiet)?;
        this.environment.engine = Some(this.runtime.block_on(Engine::connect())?);
        Ok(this)
    }

    pub fn for_jobs(need_engine: bool, quiet: bool) -> Result<Self> {
        if need_engine { Self::open(quiet) } else { Self::without_engine(quiet) }?.catch_signals()
    }

    pub fn without_engine(quiet: bool) -> Result<Self> {
        rollproof_agent::net::install_crypto();
        // Each request that hangs holds a socket, and through the relay two.
        let _ = getrlimit(Resource::RLIMIT_NOFILE).and_then(|(_, most)| setrlimit(Resource::RLIMIT_NOFILE, most, most));
        let bars = MultiProgress::new();
        progress::start_logging(&bars, quiet);
        let (runtime, size_limit) = (Runtime::new()?, SizeLimit::from_environment()?);
        Ok(Self {
            runtime,
            environment: Environment {
                engine: None,
                bars,
                interrupt: CancellationToken::new(),
                size_limit,
                concurrency: ConcurrencyLimit::from_environment()?,
                keep: false,
                pause: None,
            },
        })
    }

    /// From now on Ctrl-C, SIGTERM and a closed terminal end a run in good order.
    pub fn catch_signals(self) -> Result<Self> {
        for kind in [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()] {
            let mut signals = self.runtime.block_on(async { signal(kind) })?;
            let interrupt = self.environment.interrupt.clone();
            self.runtime.spawn(async move {
                signals.recv().await;
                interrupt.cancel();
                // The engine, or a user's own tear-down command, may hang.
                if kind == SignalKind::interrupt() {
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

    pub fn run(&self, job: &Job, folder: &RunFolder) -> Result<Finished> {
        let progress = Arc::new(Terminal::new(&self.environment.bars));
        let finished = self.runtime.block_on(run::run(job, &self.environment, folder, progress.clone()));
        progress.clear();
        finished
    }
}

/// The folder of one run among several: by name under `out`, or by name and time under the default folder.
pub fn folder_among(out: Option<&Path>, job: &Job) -> PathBuf {
    out.map_or_else(|| new_folder(&job.name("-")), |out| out.join(job.name("-")))
}

pub fn new_folder(name: &str) -> PathBuf {
    let now = humantime::format_rfc3339_seconds(SystemTime::now()).to_string().replace(['-', ':'], "");
    Path::new(DEFAULT_RUNS).join(format!("{name}-{now}-{:04x}", rand::random::<u16>()))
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
