//! The state that the steps of a run share, and the traits through which they report and upgrade.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use async_trait::async_trait;
use tokio::sync::OnceCell;

use rollproof_cluster::cluster::Cluster;
use rollproof_cluster::logs::LogCursor;
use rollproof_cluster::recorder::Recorder;
use rollproof_core::history::{Record, Stall};
use rollproof_core::node::NodeName;
use rollproof_core::value::Name;
use rollproof_scenario::Scenario;
use rollproof_scenario::step::Upgrade;

use super::background::Background;
use super::faults::ActiveFaults;
use super::results::Results;
use super::{Phases, StepContext};
use crate::provider::Provider;

/// Shows a run to whoever is waiting for it.
pub trait ProgressSink: Send + Sync {
    fn event(&self, record: &Record);
    fn waiting(&self, what: &str, left: Duration);
}

/// Who performs an `upgrade` step: rollproof itself, or a user's command.
#[async_trait(?Send)]
pub trait RolloutPerformer {
    /// Records the rollout's start and end, and announces the phases that it knows of. A rollout that stalls is the
    /// cluster's failure, and no error.
    async fn upgrade(&self, ctx: &StepContext, upgrade: &Upgrade) -> Result<Option<Stall>>;
}

pub struct StepRunner {
    pub(crate) recorder: Recorder,
    /// `None` for an external cluster.
    pub(super) cluster: Option<Arc<Cluster>>,
    pub(crate) rollouts: Rc<dyn RolloutPerformer>,
    pub(crate) progress: Arc<dyn ProgressSink>,
    pub faults: ActiveFaults,
    pub phases: Phases,
    pub(crate) provider: OnceCell<Provider>,
    pub(crate) background: Background,
    pub(super) results: Results,
    /// Where the logs stood when the steps began, and when each step with an `id` last did.
    pub(crate) first_logs: LogCursor,
    pub(crate) logs_by_step: RefCell<HashMap<Name, LogCursor>>,
    /// The latest snapshot of etcd.
    pub(crate) snapshot: RefCell<Option<Vec<u8>>>,
    /// The nodes that each step with an `id` acted on.
    pub(crate) targets: RefCell<HashMap<Name, Vec<NodeName>>>,
    /// The names of the faults that have not begun.
    pub(crate) pending_faults: RefCell<HashSet<String>>,
    /// A phase step has stalled, and a provider would not go on to the next.
    pub(crate) stalled: Cell<bool>,
    /// No more steps are to be performed, though none has failed.
    pub(crate) halted: Cell<bool>,
    judges_rollouts: bool,
}

impl StepRunner {
    pub fn new(
        scenario: &Scenario,
        recorder: Recorder,
        cluster: Option<Arc<Cluster>>,
        rollouts: Rc<dyn RolloutPerformer>,
        progress: Arc<dyn ProgressSink>,
    ) -> Rc<Self> {
        let (phases, provider, snapshot, targets, stalled, halted) = Default::default();
        let steps = scenario.steps.iter().chain(scenario.faults.iter().flat_map(|trigger| &trigger.steps));
        Rc::new(Self {
            pending_faults: RefCell::new(steps.flat_map(|step| step.faults()).map(str::to_owned).collect()),
            faults: ActiveFaults::new(recorder.clone()),
            background: Background::default(),
            results: Results::new(scenario),
            first_logs: log_ends(cluster.as_deref()),
            logs_by_step: RefCell::default(),
            judges_rollouts: scenario.judges_rollouts(),
            recorder,
            cluster,
            rollouts,
            progress,
            phases,
            provider,
            snapshot,
            targets,
            stalled,
            halted,
        })
    }

    pub(crate) fn log_ends(&self) -> LogCursor {
        log_ends(self.cluster.as_deref())
    }

    /// If no invariant judges rollouts, a stall fails the step, or the run would seem to have held.
    pub(crate) fn after_rollout(&self, stall: Option<Stall>) -> Result<()> {
        match stall {
            Some(stall) if !self.judges_rollouts => bail!("the rollout stalled: {}", stall.why),
            _ => Ok(()),
        }
    }
}

fn log_ends(cluster: Option<&Cluster>) -> LogCursor {
    cluster.map(|cluster| cluster.logs.ends().borrow().clone()).unwrap_or_default()
}
