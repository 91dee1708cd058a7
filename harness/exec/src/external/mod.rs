//! The `external` driver: observes a user's cluster while the user's command upgrades it.

mod access;
mod api;
mod command;
mod inventory;
mod rollout;
mod transcript;
mod workspace;

use std::cell::{Cell, OnceCell};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use tokio::sync::SetOnce;

use rollproof_agent::wait::until;
use rollproof_cluster::recorder::Recorder;
use rollproof_core::history::{Event, Moment};
use rollproof_core::text::cause;
use rollproof_scenario::Scenario;
use rollproof_scenario::invariant::Check;

use crate::context::RolloutPerformer;
use crate::observe::Observed;
use api::ExternalApi;
use command::Commands;
use rollout::CommandRollouts;
use workspace::Workspace;

pub use access::{Access, configuration};

pub struct ExternalRun {
    id: String,
    commands: Commands,
    start_timeout: Duration,
    rollout_limit: Duration,
    recorder: Recorder,
    access: OnceCell<Arc<Access>>,
    may_have_namespace: Cell<bool>,
    lost: Arc<SetOnce<String>>,
}

impl ExternalRun {
    pub fn new(id: &str, scenario: &Scenario, folder: &Path, recorder: Recorder) -> Self {
        let cluster = &scenario.cluster;
        let limits = scenario.invariants.iter().filter_map(|invariant| match &invariant.check {
            Check::UpgradeComplete(settings) => Some(settings.within.0),
            _ => None,
        });
        let spec = cluster.external.as_ref().map(|spec| spec.value.clone()).unwrap_or_default();
        let commands = Commands { spec, folder: folder.to_owned(), secrets: recorder.secrets().clone() };
        let (access, may_have_namespace, lost) = Default::default();
        Self {
            id: id.to_owned(),
            rollout_limit: limits.max().unwrap_or(Duration::MAX).min(commands.spec.timeout.0),
            commands,
            start_timeout: cluster.start_timeout.0,
            recorder,
            access,
            may_have_namespace,
            lost,
        }
    }

    /// Completes if the run cannot go on, for a reason that says nothing about the cluster.
    pub async fn aborted(&self) -> anyhow::Error {
        anyhow::anyhow!("{}", self.lost.wait().await)
    }

    /// Runs the set-up command and makes a namespace. Returns what the observers and the steps work with.
    pub async fn connect(&self) -> Result<(Observed, Box<dyn RolloutPerformer>)> {
        if let Some(failure) = self.commands.run("set-up", &self.commands.spec.set_up, None).await? {
            bail!(failure);
        }
        let opened = Arc::new(Access::open(&self.commands.spec, self.recorder.secrets().clone()).await?);
        let access = self.access.get_or_init(|| opened);
        // A cluster that was not made for this run should be there already.
        let limit = if self.commands.spec.set_up.is_empty() { Duration::from_secs(10) } else { self.start_timeout };
        let server = access.server.authority.clone();
        let version = until(limit, || access.version()).await.with_context(|| format!("{server} does not answer"))?;
        self.recorder.record(Event::Sourced { origin: format!("{server}, at Kubernetes {version}"), version });
        self.recorder.record(Event::External { server, read_only: self.commands.spec.read_only });

        let mut workspace = None;
        if !self.commands.spec.read_only {
            self.may_have_namespace.set(true);
            let created = Workspace::create(access, &self.id).await;
            self.may_have_namespace.set(!matches!(&created, Err(error) if error.is::<workspace::Refused>()));
            workspace = Some(created?);
        }
        let api = ExternalApi::new(access.clone(), workspace, self.recorder.clone());
        let rollouts = CommandRollouts {
            commands: self.commands.clone(),
            access: access.clone(),
            lost: self.lost.clone(),
            limit: self.rollout_limit,
        };
        Ok((Observed::of_api(Arc::new(api)), Box::new(rollouts)))
    }

    /// What fails here keeps the run from holding, and must not hide a violation.
    pub async fn tear_down(&self, keep: bool) {
        let fail = |step: &str, error: String| {
            self.recorder.record(Event::StepEnded { step: step.to_owned(), error: Some(error) });
        };
        let tears_down = !keep && !self.commands.spec.tear_down.is_empty();
        if let Some(access) = self.access.get().filter(|_| self.may_have_namespace.get()) {
            // The longer the run, the more writes there are to delete.
            let limit = self.start_timeout + (self.recorder.now() - Moment::default()) / 10;
            match workspace::remove(access, &self.id, limit).await {
                Err(error) if tears_down => tracing::warn!("{}", cause(&error)),
                Err(error) => fail("clean-up", cause(&error)),
                Ok(()) => {}
            }
        }
        if tears_down {
            let ran = self.commands.run("tear-down", &self.commands.spec.tear_down, None).await;
            ran.unwrap_or_else(|error| Some(cause(&error))).into_iter().for_each(|failure| fail("tear-down", failure));
        }
    }
}
