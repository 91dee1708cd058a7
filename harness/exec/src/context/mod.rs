//! Where and when a step is performed, and what the steps of a run share.

mod background;
mod effect;
mod faults;
mod on_cluster;
mod phases;
mod results;
mod state;

use std::cell::RefCell;
use std::fmt::Display;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result};

use rollproof_cluster::logs::LogCursor;
use rollproof_core::node::NodeName;
use rollproof_core::value::Name;

use crate::speed::{self, Wait};

pub use background::{Handle, SharedOutput, WatchOutput};
pub use effect::Effect;
pub use on_cluster::ClusterContext;
pub use phases::{PhaseEvent, Phases};
pub use state::{ProgressSink, RolloutPerformer, StepRunner};

/// What every step has, whoever made the cluster.
#[derive(Clone)]
pub struct StepContext {
    pub runner: Rc<StepRunner>,
    /// Such as `2.fault-1.3`.
    pub path: String,
    pub id: Option<Name>,
    /// From when the step before this one began, since that step may have caused the line that this one waits for.
    pub logs_since: LogCursor,
    /// The node whose phase set this step off.
    pub upgrading: Option<NodeName>,
    /// The rollout is paused while this is `Some`.
    pub phase_event: Rc<RefCell<Option<PhaseEvent>>>,
}

impl StepContext {
    pub fn first(runner: Rc<StepRunner>) -> Self {
        let logs_since = runner.log_ends();
        Self { runner, path: String::new(), id: None, logs_since, upgrading: None, phase_event: Rc::default() }
    }

    /// Validation has refused the steps that need nodes where there are none.
    pub fn on_cluster(&self) -> Result<ClusterContext> {
        let cluster = self.runner.cluster.clone().context("this step needs nodes of rollproof's own")?;
        Ok(ClusterContext { step: self.clone(), cluster })
    }

    pub fn part(&self, name: impl Display) -> Self {
        let path = if self.path.is_empty() { name.to_string() } else { format!("{}.{name}", self.path) };
        Self { path, id: None, ..self.clone() }
    }

    /// Says that this step now waits for up to `limit`, and lets a rollout that paused for it go on.
    pub fn begin_waiting(&self, what: &str, limit: Duration) {
        self.phase_event.take();
        self.runner.progress.waiting(what, limit);
    }

    /// Time may be sped up for a step of the scenario's own list, beside which no other is under way.
    pub async fn long_wait<T>(&self, waiting: impl Future<Output = T>) -> T {
        let cluster = self.runner.cluster.as_deref().filter(|_| !self.path.contains('.'));
        speed::during(cluster, Wait::Step, waiting).await
    }

    pub fn acts_on(&self, nodes: &[NodeName]) {
        self.runner.targets.borrow_mut().extend(self.id.clone().map(|id| (id, nodes.to_vec())));
    }
}
