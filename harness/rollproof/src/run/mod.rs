//! One run of one scenario, from an empty folder to a verdict.

mod folder;
mod job;
mod kept;
mod pause;
mod seat;
pub mod settle;
mod space;

use std::cell::Cell;
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use anyhow::{Context, Result, anyhow, bail};
use futures::TryFutureExt;
use futures::future::OptionFuture;
use indicatif::MultiProgress;
use tokio_util::sync::CancellationToken;

use rollproof_cluster::binaries::Shelves;
use rollproof_cluster::cluster::Cluster;
use rollproof_cluster::drivers;
use rollproof_cluster::logs::Logs;
use rollproof_cluster::recorder::Recorder;
use rollproof_cluster::secret::Secrets;
use rollproof_core::history::{self, Ending, Event, Records, RunInfo, Stage};
use rollproof_core::text::list;
use rollproof_engine::docker::{Engine, Sandbox, Traffic};
use rollproof_engine::image::{Cache, Images, Lock, Stock, cache_dir};
use rollproof_exec::audience::Audience;
use rollproof_exec::external::Visit;
use rollproof_exec::observe::Observers;
use rollproof_exec::step::Director;
use rollproof_judge::invariant::Strain;
use rollproof_judge::report::Finished;
use rollproof_scenario::plan::LocalVersions;
use rollproof_scenario::review;
use rollproof_scenario::validate::Needs;

pub use folder::{RunFolder, write_file, write_json};
pub use job::Job;
pub use kept::forget_kept;
pub use pause::Pause;
pub use seat::Seats;
pub use space::Allowance;

/// What runs share.
#[derive(Clone)]
pub struct Venue {
    /// `None` if every cluster is external.
    pub engine: Option<Engine>,
    pub bars: MultiProgress,
    pub interrupt: CancellationToken,
    pub allowance: Allowance,
    pub seats: Seats,
    pub keep: bool,
    pub pause: Option<Pause>,
}

impl Venue {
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

struct Run<'a> {
    id: String,
    job: &'a Job,
    venue: &'a Venue,
    folder: &'a RunFolder,
    audience: Arc<dyn Audience>,
    recorder: Recorder,
    sandbox: Arc<Sandbox>,
    cluster: OnceLock<Arc<Cluster>>,
    is_paused: Cell<bool>,
}

pub fn new_id() -> String {
    format!("{:08x}", rand::random::<u32>())
}

/// An error means that no result could be written. Any other failure is in the result's `ending`.
pub async fn run(job: &Job, venue: &Venue, folder: &RunFolder, audience: Arc<dyn Audience>) -> Result<Finished> {
    let id = new_id();
    let (listener, secrets) = (audience.clone(), Secrets::of_environment());
    let recorder = Recorder::new(folder.begin(&job.scenario, &secrets)?, secrets, move |record| listener.event(record));
    recorder.record(Event::Run(Box::new(RunInfo {
        format: history::FORMAT,
        id: id.clone(),
        scenario: job.scenario.name.clone(),
        variant: job.variant.clone(),
        seed: job.seed,
        settings: job.settings.clone(),
        rollproof: env!("CARGO_PKG_VERSION").to_owned(),
        started: humantime::format_rfc3339_millis(SystemTime::now()).to_string(),
    })));
    job.scenario.draws.iter().for_each(|drawn| recorder.record(Event::Drawn(drawn.clone())));
    let driver = job.scenario.cluster.driver;
    for invariant in job.scenario.invariants.iter().filter(|one| !driver.has_all(one.check.capabilities())) {
        let why = format!("the {driver} driver cannot observe it");
        recorder.record(Event::Unobservable { invariant: invariant.name().to_owned(), why });
    }
    let kept = if job.needs_engine() {
        let sandbox = Sandbox::new(venue.engine()?.clone(), id.clone());
        let (cluster, is_paused) = Default::default();
        let run = Run { id, job, venue, folder, audience, recorder: recorder.clone(), sandbox, cluster, is_paused };
        see_through(venue, folder, &recorder, run.perform(), run.tear_down()).await
    } else {
        let visit = Visit::new(&id, &job.scenario, folder.path(), &recorder, &*audience);
        let tear_down = async {
            visit.tear_down(venue.keeps()).await;
            Ok(None)
        };
        see_through(
            venue,
            folder,
            &recorder,
            visit.perform(settle::until_decided(&job.scenario, &recorder, &*audience)).map_ok(|()| Ending::Completed),
            tear_down,
        )
        .await
    };
    if let Some(error) = futures::FutureExt::now_or_never(recorder.failure()) {
        return Err(error);
    }
    // Judged from the folder, exactly as `check` will.
    let account = folder.open()?;
    folder.write_reports(&account)?;
    Ok(Finished { result: account.result, folder: folder.path().to_owned(), kept })
}

/// Tears down however the work ends, and records the ending. Returns how to use a cluster that was kept.
async fn see_through(
    venue: &Venue,
    folder: &RunFolder,
    recorder: &Recorder,
    work: impl Future<Output = Result<Ending>>,
    tear_down: impl Future<Output = Result<Option<String>>>,
) -> Option<String> {
    let failed = |error: anyhow::Error| Ending::Failed(format!("{error:#}"));
    let ending = tokio::select! {
        biased;
        () = venue.interrupt.cancelled() => Ending::Interrupted,
        error = recorder.failure() => failed(error),
        error = venue.allowance.exhaustion(folder) => failed(error),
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

impl Run<'_> {
    fn enter(&self, stage: Stage) {
        self.recorder.record(Event::Stage(stage));
    }

    async fn perform(&self) -> Result<Ending> {
        self.enter(Stage::Preparing);
        let _seat = self.take_seat().await?;
        let (shelves, needs, local) = self.prepare().await?;
        self.enter(Stage::Booting);
        self.sandbox.open(if needs.node_images.is_some() { Traffic::OfPodsToo } else { Traffic::OfNodes }).await?;
        let spec = self.job.scenario.cluster.value.clone();
        let logs = Logs::new(self.folder.path().to_owned(), self.recorder.secrets().clone());
        let driver = drivers::named(spec.driver).context("this driver makes no nodes")?;
        let cluster =
            Arc::new(Cluster::new(driver, spec, needs, self.sandbox.clone(), shelves, self.recorder.clone(), logs)?);
        let cluster = self.cluster.get_or_init(|| cluster);
        cluster.connect().await?;
        tokio::select! {
            biased;
            error = cluster.loss() => Err(error),
            result = self.exercise(cluster, local) => result,
        }
    }

    async fn take_seat(&self) -> Result<Option<Lock>> {
        if !self.job.scenario.cluster.driver.has_kubernetes() {
            return Ok(None);
        }
        self.venue.seats.take(&Cache::at(cache_dir()?), self.venue.engine()?.processors().await?).await
    }

    async fn prepare(&self) -> Result<(Shelves, Needs, LocalVersions)> {
        let mut local = LocalVersions::default();
        loop {
            // A user's own build shows its version only once it has run, and that can change the way to it.
            let planned = review(&self.job.scenario, &local);
            if !planned.problems.is_empty() {
                bail!(
                    "with the versions that your own builds report, {}",
                    list(planned.problems.iter().map(|problem| &problem.message))
                );
            }
            let (packages, claim) = (Shelves::packages(&planned.needs), self.sandbox.claim());
            let (images, mut node_images) = (self.venue.images()?, Default::default());
            if let Some(wanted) = &planned.needs.node_images {
                node_images = images.node_images(wanted, &claim).await?;
            }
            let shelves =
                Shelves(Stock { node_images, ..images.stock(&packages, &planned.needs.programs, &claim).await? });
            let reported = shelves.local_versions(&planned.needs.builds)?;
            if reported.0.keys().all(|build| local.0.contains_key(build)) {
                for item in &shelves.0.items {
                    self.recorder.record(Event::Sourced { version: item.version.clone(), origin: item.origin.clone() });
                }
                for (version, image) in &shelves.0.node_images {
                    self.recorder.record(Event::Sourced { version: version.clone(), origin: image.name.clone() });
                }
                return Ok((shelves, planned.needs, local));
            }
            local.0.extend(reported.0);
        }
    }

    fn with_starvation(&self, error: anyhow::Error) -> anyhow::Error {
        let mut records = Records::default();
        self.recorder.catch_up(&mut records);
        match Strain::starvation_before(self.recorder.now(), &records.events) {
            Some(account) => {
                anyhow!("{error:#}\n  help: {account}; give the run more processors, or run less beside it")
            }
            None => error,
        }
    }

    async fn exercise(&self, cluster: &Arc<Cluster>, local: LocalVersions) -> Result<Ending> {
        let scenario = &self.job.scenario;
        let observers = Observers::start(cluster, scenario, cluster.boot()).await;
        let observers = observers.map_err(|error| self.with_starvation(error))?;
        self.enter(Stage::Stepping);
        let director = Director::new(cluster.clone(), scenario, local, self.audience.clone());
        let play = async {
            director.perform(scenario).await;
            self.enter(Stage::Settling);
            settle::until_decided(scenario, &self.recorder, &*self.audience).await;
        };
        let pause = OptionFuture::from(self.venue.pause.map(|pause| pause.comes(scenario, &director)));
        let ending = tokio::select! {
            biased;
            Some(point) = pause => Ending::Paused(point),
            () = play => Ending::Completed,
            never = director.faults.look_for_proofs() => match never {},
        };
        self.enter(Stage::Auditing);
        tokio::join!(director.faults.close(), observers.finish());
        // The last look may be the first to see a violation, and the audit finds some of its own.
        let is_awaited = ending == Ending::Completed && self.venue.pause == Some(Pause::Violation);
        let late = is_awaited.then(|| pause::violation(scenario, &self.recorder, &mut Records::default())).flatten();
        let ending = late.map_or(ending, Ending::Paused);
        self.is_paused.set(ending != Ending::Completed);
        Ok(ending)
    }

    async fn tear_down(&self) -> Result<Option<String>> {
        let (cluster, keep) = (self.cluster.get(), self.venue.keeps() || self.is_paused.get());
        if let Some(cluster) = cluster {
            cluster.nodes.release(keep).await;
        }
        match cluster.filter(|_| keep) {
            Some(cluster) => {
                self.sandbox.keep().await;
                kept::instructions(&self.id, cluster, &self.sandbox, &self.venue.images()?).await.map(Some)
            }
            None => self.sandbox.remove().await.map(|()| None),
        }
    }
}
