//! One run of one scenario, from an empty folder to a verdict.

mod concurrency;
mod containers;
mod episodes;
mod execute;
pub mod files;
mod folder;
mod host;
pub mod inputs;
mod job;
mod kept;
mod pause;
pub mod providers;
pub mod repeat;
mod settle;
mod size_limit;
mod stored;
mod upstream;

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, Result};
use futures::FutureExt;
use indicatif::MultiProgress;
use nix::sys::signal::Signal;
use tokio::sync::SetOnce;
use tokio_util::sync::CancellationToken;

use rollproof_cluster::host::Trials;
use rollproof_cluster::recorder::Recorder;
use rollproof_core::history::{self, Ending, Event, RunInfo, Stage};
use rollproof_engine::docker::Engine;
use rollproof_engine::image::Images;
use rollproof_exec::context::ProgressSink;
use rollproof_exec::external::ExternalRun;
use rollproof_judge::report::{DID_NOT_COME_UP, Finished};

use containers::ContainerRun;
use execute::Run;

pub use concurrency::{ConcurrencyLimit, Demand, Resources};
pub use episodes::{cut_episode, episodes_in};
pub use files::{write_file, write_json};
pub use folder::{MINIMIZED, REJUDGED, RunFolder};
pub use job::{Job, Origin};
pub use kept::forget_kept;
pub use pause::Pause;
pub use size_limit::SizeLimit;
pub use stored::{Stored, change_texts};

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// What runs share.
#[derive(Clone)]
pub struct Environment {
    /// `None` if every cluster is external.
    pub engine: Option<Engine>,
    pub bars: MultiProgress,
    pub interrupt: CancellationToken,
    /// The signal by which the user has asked for the end. A hang-up interrupts, and asks for nothing.
    pub asked_to_end: Arc<SetOnce<Signal>>,
    pub size_limit: SizeLimit,
    pub concurrency: ConcurrencyLimit,
    pub trials: Arc<Trials>,
    pub answers: Arc<upstream::Answers>,
    pub keep: bool,
    pub pause: Option<Pause>,
}

impl Environment {
    pub fn engine(&self) -> Result<&Engine> {
        self.engine.as_ref().context("there is no container engine")
    }

    pub fn images(&self) -> Result<Images> {
        Images::new(self.engine()?.docker.clone(), self.bars.clone())
    }

    fn keeps(&self) -> bool {
        self.keep && !self.interrupt.is_cancelled()
    }
}

pub fn new_id() -> String {
    format!("{:08x}", rand::random::<u32>())
}

fn first_event(job: &Job, stored: &Stored, id: String, started: String) -> Event {
    Event::Run(Box::new(RunInfo {
        format: history::HISTORY_FORMAT,
        id,
        scenario: job.scenario.name.clone(),
        variant: job.variant.clone(),
        seed: job.seed,
        settings: stored.settings.clone(),
        rollproof: VERSION.to_owned(),
        started,
    }))
}

/// An error means that no result could be written. Any other failure is in the result's `ending`.
pub async fn run(
    job: &Job,
    later: &[Job],
    environment: &Environment,
    folder: &RunFolder,
    sink: Arc<dyn ProgressSink>,
) -> Result<Finished> {
    let (id, (job, notices)) = (new_id(), &environment.look_up(job).await?);
    let (listener, stored) = (sink.clone(), Stored::of(job)?);
    let first = first_event(job, &stored, id.clone(), humantime::format_rfc3339_millis(SystemTime::now()).to_string());
    let recorder = folder.begin(&stored.text, |file| {
        let recorder = Recorder::new(file, stored.secrets.clone(), move |record| listener.event(record));
        recorder.record(first);
        recorder
    })?;
    let used = inputs::current(job, &stored, environment.engine.as_ref()).await;
    used.into_iter().for_each(|input| recorder.record(Event::Input(Box::new(input))));
    job.scenario.draws.iter().for_each(|drawn| recorder.record(Event::Drawn(drawn.clone())));
    job.scenario
        .cluster
        .notices()
        .into_iter()
        .chain(notices.clone())
        .chain(job.scenario.why_not_sped_up().map(|why| format!("Time was not sped up, since {why}.")))
        .for_each(|notice| recorder.record(Event::Notice(notice)));
    job.confirms.iter().for_each(|failure| recorder.record(Event::Confirming(failure.clone())));
    let driver = job.scenario.cluster.driver;
    for invariant in job.scenario.invariants.iter().filter(|one| !driver.has_all(one.check.capabilities())) {
        let why = format!("the {driver} driver cannot observe it");
        recorder.record(Event::Unobservable { invariant: invariant.name().to_owned(), why });
    }
    // As the folder has them, with their secrets hidden, since that is what they will be compared with.
    for invariant in stored.scenario()?.invariants.iter() {
        let observing = |settings| Event::Observing { invariant: invariant.name().to_owned(), settings };
        invariant.observed_settings().into_iter().for_each(|settings| recorder.record(observing(settings)));
    }
    let (is_paused, claim) = (Cell::new(false), RefCell::default());
    let run = Run { id, job, later, environment, folder, sink, recorder: recorder.clone(), is_paused, claim };
    let kept = if job.needs_engine() {
        let containers = ContainerRun::new(&run)?;
        run_and_tear_down(&run, containers.perform(), containers.tear_down()).await
    } else {
        let external = ExternalRun::new(&run.id, &job.scenario, folder.path(), recorder.clone());
        // Whether it is kept is asked at the end, since an interrupt cancels `--keep`.
        let tear_down = async { external.tear_down(environment.keeps(), &environment.asked_to_end).await };
        run_and_tear_down(&run, perform_externally(&run, &external), tear_down.map(|()| Ok(None))).await
    };
    run.claim.take();
    if let Some(error) = futures::FutureExt::now_or_never(recorder.failure()) {
        return Err(error);
    }
    // Judged from the folder, exactly as `check` will.
    let run_record = folder.open()?;
    folder.write_reports(&run_record)?;
    Ok(Finished { result: run_record.result, folder: folder.path().to_owned(), kept })
}

async fn perform_externally(run: &Run<'_>, external: &ExternalRun) -> Result<Ending> {
    run.enter(Stage::Booting);
    let (observed, rollouts) = external.connect().await.map_err(|error| {
        let is_made_for_the_run =
            run.job.scenario.cluster.external.as_ref().is_some_and(|spec| !spec.set_up.is_empty());
        if is_made_for_the_run { error.context(DID_NOT_COME_UP) } else { error }
    })?;
    tokio::select! {
        biased;
        error = external.aborted() => Err(error),
        result = run.execute(observed, rollouts, async { Ok(()) }) => result,
    }
}

/// Tears down however the work ends, and records the ending. Returns how to use a cluster that was kept.
async fn run_and_tear_down(
    Run { environment, folder, recorder, .. }: &Run<'_>,
    work: impl Future<Output = Result<Ending>>,
    tear_down: impl Future<Output = Result<Option<String>>>,
) -> Option<String> {
    let failed = |error: anyhow::Error| Ending::Failed(rollproof_core::text::in_full(&error));
    let ending = tokio::select! {
        biased;
        () = environment.interrupt.cancelled() => Ending::Interrupted,
        error = recorder.failure() => failed(error),
        error = environment.size_limit.reached(folder) => failed(error),
        result = work => result.unwrap_or_else(failed),
    };
    recorder.record(Event::Stage(Stage::TearingDown));
    let (ending, kept) = match (tear_down.await, ending) {
        (Ok(kept), ending) => (ending, kept),
        (Err(error), Ending::Completed) => (failed(error), None),
        (Err(error), ending) => {
            tracing::warn!("{error:#}");
            (ending, None)
        }
    };
    recorder.record(Event::Ended(ending));
    kept
}
