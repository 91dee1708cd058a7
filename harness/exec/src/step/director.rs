//! Performs a scenario's steps, and keeps what one step leaves for another.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Result, bail};
use tokio::sync::OnceCell;

use rollproof_cluster::cluster::Cluster;
use rollproof_cluster::logs::LogCursor;
use rollproof_core::history::{Event, Stall};
use rollproof_core::node::NodeName;
use rollproof_core::text::cause;
use rollproof_core::value::Name;
use rollproof_core::yaml::At;
use rollproof_scenario::Scenario;
use rollproof_scenario::plan::LocalVersions;
use rollproof_scenario::step::Step;

use super::open::Open;
use super::results::Results;
use super::trigger::{self, Phases};
use super::{Cue, Doer};
use crate::audience::Audience;
use crate::fault::Ledger;
use crate::rollout::Provider;

pub struct Director {
    pub cluster: Arc<Cluster>,
    pub local: LocalVersions,
    pub audience: Arc<dyn Audience>,
    pub faults: Ledger,
    pub phases: Phases,
    pub provider: OnceCell<Provider>,
    pub open: Open,
    pub(super) results: Results,
    /// Where the logs stood when the steps began, and when each step with an `id` last did.
    pub(super) first_logs: LogCursor,
    pub(super) logs_by_step: RefCell<HashMap<Name, LogCursor>>,
    /// The latest snapshot of etcd.
    pub snapshot: RefCell<Option<Vec<u8>>>,
    /// The nodes that each step with an `id` acted on.
    pub(super) targets: RefCell<HashMap<Name, Vec<NodeName>>>,
    /// The faults that are yet to have their turn.
    pub(super) unbegun: RefCell<HashSet<String>>,
    /// A phase step has stalled, and a provider would not go on to the next.
    pub(super) stuck: Cell<bool>,
    judges_rollouts: bool,
}

impl Director {
    pub fn new(
        cluster: Arc<Cluster>,
        scenario: &Scenario,
        local: LocalVersions,
        audience: Arc<dyn Audience>,
    ) -> Rc<Self> {
        let judges_rollouts = scenario.judges_rollouts();
        let (phases, provider, snapshot, targets, stuck) = Default::default();
        let steps = scenario.steps.iter().chain(scenario.faults.iter().flat_map(|trigger| &trigger.steps));
        let unbegun = RefCell::new(steps.flat_map(|step| step.faults()).map(str::to_owned).collect());
        let faults = Ledger::new(cluster.recorder.clone());
        let first_logs = cluster.logs.ends().borrow().clone();
        Rc::new(Self {
            open: Open::default(),
            results: Results::new(scenario),
            first_logs,
            logs_by_step: RefCell::default(),
            cluster,
            local,
            audience,
            faults,
            phases,
            provider,
            snapshot,
            targets,
            unbegun,
            stuck,
            judges_rollouts,
        })
    }

    /// A step that fails ends the steps, and keeps the run from holding.
    pub async fn perform(self: &Rc<Self>, scenario: &Scenario) {
        let cue = Cue::first(self.clone());
        let _ = trigger::beside(&scenario.faults, &cue, trigger::Scope::Run, cue.sequence(&scenario.steps)).await;
    }

    /// With nothing to call it a violation, a stall must still not pass for an upgrade that held.
    pub(super) fn after_rollout(&self, stall: Option<Stall>) -> Result<()> {
        match stall {
            Some(stall) if !self.judges_rollouts => bail!("the rollout stalled: {}", stall.why),
            _ => Ok(()),
        }
    }
}

impl Cue {
    /// Performs `steps` in order, until one fails.
    pub async fn sequence(&self, steps: &[At<Step>]) -> Result<()> {
        let (mut since, mut result) = (self.logs_since.clone(), Ok(()));
        for (number, step) in (1..).zip(steps).filter(|(_, step)| step.is_wanted()) {
            let mut cue = self.part(number);
            cue.logs_since = std::mem::replace(&mut since, self.cluster.logs.ends().borrow().clone());
            match result {
                Ok(()) => result = cue.perform(step).await,
                Err(_) => cue.miss(step.faults(), "an earlier step failed"),
            }
        }
        result
    }

    pub(super) async fn perform(mut self, step: &Step) -> Result<()> {
        self.id = step.id.clone();
        let logs = self.id.clone().map(|id| (id, self.cluster.logs.ends().borrow().clone()));
        self.director.logs_by_step.borrow_mut().extend(logs);
        let (recorder, path) = (&self.cluster.recorder, || self.path.clone());
        recorder.record(Event::StepBegan { step: path(), id: step.id.clone(), what: step.describe() });
        let result = match rollproof_scenario::dispatch_action!(&step.action => Doer) {
            Doer::Step(act) => act.perform(&self).await,
            Doer::Fault(fault) => {
                self.director.unbegun.borrow_mut().remove(step.name());
                self.director.faults.inject(fault, step.name(), step.length.map(|length| length.0), &self).await
            }
        };
        recorder.record(Event::StepEnded { step: path(), error: result.as_ref().err().map(cause) });
        result
    }

    pub(super) fn miss(&self, faults: Vec<&str>, why: &str) {
        for (number, name) in (1..).zip(faults) {
            self.director.unbegun.borrow_mut().remove(name);
            let step = format!("{}.missed-{number}", self.path);
            self.cluster.recorder.record(Event::FaultMissed { step, name: name.to_owned(), why: why.to_owned() });
        }
    }
}
