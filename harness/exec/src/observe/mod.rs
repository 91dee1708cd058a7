//! Watches a cluster as its clients would, and records what they would see.

mod access;
mod admin_client;
pub(crate) mod api;
mod checks;
mod config_maps;
mod copy;
mod credentials;
pub(crate) mod csrs;
mod custom;
mod etcd;
pub(crate) mod leases;
mod log_ends;
pub(crate) mod markers;
mod members;
mod memory;
pub(crate) mod nodes;
mod objects;
mod own_cluster;
mod pressure;
pub(crate) mod prober;
mod progress;
mod provider;
mod readiness;
mod requested;
mod rights;
mod seats;
mod simulated;
mod still_ready;
mod store;
mod tasks;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};
use futures::FutureExt;
use futures::future::OptionFuture;

use rollproof_core::history::Event;
use rollproof_scenario::Scenario;
use rollproof_scenario::invariant::{Check, Invariant, Observation};

use crate::load;
use copy::CopyObserver;
use tasks::Tasks;

pub use access::{ApiAccess, Observed, Periods, Purpose, Session};
pub use config_maps::ConfigMaps;
pub(crate) use rights::RightsBefore;

/// No request waits longer than this.
pub(crate) const TIMEOUT: Duration = Duration::from_secs(10);

/// For reading every write back.
const READ_BACK_TIMEOUT: Duration = Duration::from_secs(20);

/// Dropping it ends every observer at once.
pub struct Observers {
    observed: Observed,
    session: Option<Session>,
    tasks: Tasks,
    copy: Option<CopyObserver>,
    reads_keys_back: bool,
    checks_readiness: bool,
    is_quiet: bool,
    /// The invariants that judge CSRs where no probe makes any, and whether a node has made one.
    awaiting_csrs: Vec<String>,
    has_seen_csr: Arc<AtomicBool>,
}

impl Observers {
    /// Gets ready while the cluster `boots`, and returns once it serves the observers, with all of them running.
    pub async fn start(
        observed: Observed,
        scenario: &Scenario,
        boots: impl Future<Output = Result<()>>,
    ) -> Result<Self> {
        if scenario.quiet {
            observed.recorder.record(Event::Quiet {});
        }
        let open = OptionFuture::from(observed.api.as_ref().map(|api| api.open(scenario.quiet))).map(Option::transpose);
        let ((), session) = tokio::try_join!(boots, open)?;
        let copied = observed.cluster.as_ref().filter(|cluster| cluster.spec.capture.is_some());
        let copy = OptionFuture::from(copied.map(CopyObserver::start)).await.transpose()?;
        let invariants = observable(&observed, session.as_ref(), scenario).await?;
        let observation = |invariant: &&Invariant, wanted: fn(Observation) -> bool| {
            invariant.check.settings().observation().is_some_and(wanted)
        };
        let of_csrs = invariants
            .iter()
            .filter(|one| observed.cluster.is_none() && observation(one, |it| matches!(it, Observation::Csrs(_))));
        let this = Self {
            reads_keys_back: invariants.iter().any(|one| observation(one, |it| it == Observation::Transactions)),
            checks_readiness: invariants.iter().any(|one| observation(one, |it| it == Observation::Readiness)),
            awaiting_csrs: of_csrs.map(|invariant| invariant.name().to_owned()).collect(),
            has_seen_csr: Arc::default(),
            is_quiet: scenario.quiet,
            tasks: Tasks::new(observed.recorder.clone()),
            copy,
            observed,
            session,
        };
        this.start_defaults(scenario, &invariants).await?;
        requested::start(&this.observed, this.session.as_ref(), scenario, &invariants, &this.has_seen_csr, &this.tasks)
            .await?;
        Ok(this)
    }

    /// Those that run whatever the invariants are.
    async fn start_defaults(&self, scenario: &Scenario, invariants: &[&Invariant]) -> Result<()> {
        let (Observed { recorder, api, cluster }, tasks) = (&self.observed, &self.tasks);
        if let Some((access, session)) = api.as_ref().zip(self.session.as_ref()) {
            let others = leases::beyond_the_control_plane(scenario);
            if let Some(cluster) = cluster {
                for load in &scenario.load {
                    load::clients(load, cluster).await?.into_iter().for_each(|client| tasks.spawn_loop(client));
                }
                leases::wait_for_leaders(cluster, &others).await?;
            }
            api::start(access.clone(), session.clone(), tasks);
            // An external cluster is asked only for what is judged.
            if cluster.is_some() || invariants.iter().any(|one| matches!(one.check, Check::LeaderElected(_))) {
                tasks.spawn_loop(leases::poll(access.clone(), others));
            }
        }
        tasks.spawn_loop(pressure::record(recorder.clone(), cluster.clone()));
        if let Some(cluster) = cluster {
            if api.is_none() && !scenario.quiet {
                etcd::start_writes(&cluster.etcd, tasks);
            }
            tasks.spawn_loop(log_ends::record(cluster.logs.clone(), recorder.clone()));
            tasks.spawn_loop(memory::record(cluster.clone()));
            etcd::start_status(&cluster.etcd, tasks);
        }
        Ok(())
    }

    pub fn steps_are_done(&self) {
        if let Some(cluster) = self.observed.cluster.as_ref().filter(|_| self.checks_readiness) {
            still_ready::start(cluster.clone(), &self.tasks);
        }
        for invariant in self.awaiting_csrs.iter().filter(|_| !self.has_seen_csr.load(Ordering::Relaxed)) {
            let why = "no node was seen to ask for a certificate".to_owned();
            self.observed.recorder.record(Event::Unobservable { invariant: invariant.clone(), why });
        }
    }

    /// Waits for the answers that are still due, then reads every write back, and all of a copy.
    pub async fn finish(mut self) {
        self.tasks.shut_down().await;
        let Observed { api, cluster, .. } = &self.observed;
        if let Some(cluster) = cluster.as_ref().filter(|_| self.reads_keys_back) {
            store::transactions::read_back(&cluster.etcd).await;
        }
        let written = self.session.as_ref().and_then(|session| session.config_maps.as_ref());
        match (api, written, cluster) {
            _ if self.is_quiet => {}
            (Some(_), Some(written), Some(cluster)) => etcd::read_back_config_maps(cluster, &written.namespace).await,
            (Some(access), Some(written), None) => api::read_back(&**access, written).await,
            (None, _, Some(cluster)) => etcd::read_back(&cluster.etcd).await,
            _ => {}
        }
        // Only now, since it takes all the processor that it can get.
        OptionFuture::from(self.copy.take().map(CopyObserver::finish)).await;
    }
}

impl Drop for Observers {
    fn drop(&mut self) {
        self.tasks.abort();
    }
}

/// Records why the others cannot be observed.
async fn observable<'a>(
    observed: &Observed,
    session: Option<&Session>,
    scenario: &'a Scenario,
) -> Result<Vec<&'a Invariant>> {
    let mut invariants = Vec::new();
    for invariant in scenario.invariants.iter().filter(|one| scenario.cluster.driver.has_all(one.check.capabilities()))
    {
        let name = invariant.name();
        let obstacle = match observed.api.as_ref().zip(session) {
            Some((access, session)) => {
                access.obstacle(invariant, session).await.with_context(|| format!("cannot observe {name}"))?
            }
            None => None,
        };
        match obstacle {
            Some(why) => observed.recorder.record(Event::Unobservable { invariant: name.to_owned(), why }),
            None => invariants.push(&invariant.value),
        }
    }
    Ok(invariants)
}

/// Ascending ranges, both ends included.
fn ranges(mut numbers: Vec<u64>) -> Vec<(u64, u64)> {
    numbers.sort_unstable();
    numbers.chunk_by(|a, b| b - a <= 1).filter_map(|run| Some((*run.first()?, *run.last()?))).collect()
}
