//! Watches a cluster as its clients would, and records what they would see.

mod api;
mod credentials;
mod csrs;
mod errand;
mod etcd;
mod foreign;
mod leases;
mod log_ends;
mod markers;
mod objects;
mod pressure;
mod prober;
mod progress;
mod store;
mod truth;
mod watches;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::time::{MissedTickBehavior, interval, sleep};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use rollproof_cluster::cluster::Cluster;
use rollproof_core::history::Event;
use rollproof_scenario::Scenario;
use rollproof_scenario::invariant::Observation;

pub use foreign::ForeignObservers;

/// No request waits longer than this.
const TIMEOUT: Duration = Duration::from_secs(10);

const JITTER: Duration = Duration::from_millis(250);

/// For reading every write back.
const AUDIT_TIMEOUT: Duration = Duration::from_secs(20);

/// Dropping it ends every observer at once.
pub struct Observers {
    cluster: Arc<Cluster>,
    tasks: Tasks,
    reads_keys_back: bool,
    is_quiet: bool,
}

#[derive(Clone, Default)]
struct Tasks {
    tracker: TaskTracker,
    /// Ask no more.
    finish: CancellationToken,
    /// Drop even what has been asked.
    abort: CancellationToken,
}

impl Observers {
    /// Gets ready while the cluster `boots`, and returns once it serves the observers, with all of them running.
    pub async fn start(
        cluster: &Arc<Cluster>,
        scenario: &Scenario,
        boots: impl Future<Output = Result<()>>,
    ) -> Result<Self> {
        let reads_keys_back =
            scenario.invariants.iter().any(|one| one.check.settings().observation() == Some(Observation::Transactions));
        let this =
            Self { cluster: cluster.clone(), tasks: Tasks::default(), reads_keys_back, is_quiet: scenario.quiet };
        if scenario.quiet {
            cluster.recorder.record(Event::Quiet {});
        }
        let mut client = None;
        if cluster.spec.driver.has_kubernetes() {
            let probes = async {
                cluster.serves_api.wait().await;
                api::Probes::prepare(cluster).await
            };
            let ((), probes) = tokio::try_join!(boots, probes)?;
            for load in &scenario.load {
                crate::load::clients(load, cluster).await?.into_iter().for_each(|client| this.tasks.spawn_loop(client));
            }
            let others = leases::beyond_the_control_plane(scenario);
            leases::wait_for_leaders(cluster, &others).await?;
            client = Some(probes.client.clone());
            probes.start(scenario.quiet, &this.tasks);
            leases::start(cluster, others, &this.tasks);
        } else {
            boots.await?;
            if !scenario.quiet {
                etcd::start_writes(cluster, &this.tasks);
            }
        }
        this.tasks.spawn_loop(pressure::record(cluster.recorder.clone(), Some(cluster.clone())));
        this.tasks.spawn_loop(log_ends::record(cluster.clone()));
        etcd::start_status(cluster, &this.tasks);
        watches::start(cluster, scenario, client, &this.tasks).await?;
        Ok(this)
    }

    /// Waits for the answers that are still due, then reads every write back.
    pub async fn finish(self) {
        self.tasks.wind_up().await;
        if self.reads_keys_back {
            store::transactions::audit(&self.cluster).await;
        }
        match self.cluster.spec.driver.has_kubernetes() {
            _ if self.is_quiet => {}
            true => api::audit(&self.cluster).await,
            false => etcd::audit(&self.cluster).await,
        }
    }
}

impl Drop for Observers {
    fn drop(&mut self) {
        self.tasks.abort.cancel();
    }
}

impl Tasks {
    async fn wind_up(&self) {
        self.finish.cancel();
        self.tracker.close();
        self.tracker.wait().await;
    }

    fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.tracker.spawn(self.abort.clone().run_until_cancelled_owned(work));
    }

    /// Runs `work` until the observers finish.
    fn spawn_loop(&self, work: impl Future<Output = ()> + Send + 'static) {
        let finish = self.finish.clone();
        self.spawn(async move {
            finish.run_until_cancelled(work).await;
        });
    }

    /// Starts a round of questions every `period`, whether or not the last has been answered: a cluster that hangs
    /// must not slow its observer down.
    fn every<F>(&self, period: Duration, mut round: impl FnMut() -> Vec<F> + Send + 'static)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let tasks = self.clone();
        self.spawn_loop(async move {
            let mut ticks = interval(period);
            ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
            loop {
                ticks.tick().await;
                for question in round() {
                    // In a fixed order, a round-robin balancer would always send one kind of request to one backend.
                    let offset = period.min(JITTER).mul_f64(rand::random());
                    tasks.spawn(async move {
                        sleep(offset).await;
                        question.await;
                    });
                }
            }
        });
    }
}

/// Ascending ranges, both ends included.
fn ranges(mut numbers: Vec<u64>) -> Vec<(u64, u64)> {
    numbers.sort_unstable();
    numbers.chunk_by(|a, b| b - a <= 1).filter_map(|run| Some((*run.first()?, *run.last()?))).collect()
}
