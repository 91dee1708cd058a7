//! The `external` driver: observes somebody else's cluster while that somebody's command upgrades it.

mod access;
mod command;
mod transcript;
mod workspace;

use std::cell::{Cell, OnceCell};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use rollproof_agent::wait::until;
use rollproof_cluster::recorder::Recorder;
use rollproof_core::component::Component;
use rollproof_core::history::{Event, Goal, Health, Moment, Stage, Stall};
use rollproof_core::node::{NodeName, Slot};
use rollproof_core::text::cause;
use rollproof_core::version::{Build, Version};
use rollproof_scenario::Scenario;
use rollproof_scenario::spec::ExternalSpec;
use rollproof_scenario::step::Action;

use self::command::Commands;
use crate::audience::Audience;
use crate::observe::ForeignObservers;

pub use access::{Access, configuration};
pub use workspace::Workspace;

const API: Slot = Slot { node: NodeName::Balancer, component: Component::Apiserver };
/// How long the cluster may take to show its new version once the command has ended.
const SHOWING: Duration = Duration::from_secs(60);
/// Its address may lead to any of its apiservers.
const VERSION_READINGS: usize = 60;

pub struct Visit<'a> {
    id: &'a str,
    scenario: &'a Scenario,
    spec: ExternalSpec,
    folder: &'a Path,
    recorder: &'a Recorder,
    audience: &'a dyn Audience,
    access: OnceCell<Arc<Access>>,
    may_have_namespace: Cell<bool>,
}

impl<'a> Visit<'a> {
    pub fn new(
        id: &'a str,
        scenario: &'a Scenario,
        folder: &'a Path,
        recorder: &'a Recorder,
        audience: &'a dyn Audience,
    ) -> Self {
        let spec = scenario.cluster.external.as_ref().map(|spec| spec.value.clone()).unwrap_or_default();
        Self {
            id,
            scenario,
            spec,
            folder,
            recorder,
            audience,
            access: OnceCell::new(),
            may_have_namespace: Cell::new(false),
        }
    }

    fn commands(&self) -> Commands<'_> {
        Commands { spec: &self.spec, folder: self.folder, secrets: self.recorder.secrets() }
    }

    fn enter(&self, stage: Stage) {
        self.recorder.record(Event::Stage(stage));
    }

    pub async fn perform(&self, settle: impl Future<Output = ()>) -> Result<()> {
        self.enter(Stage::Booting);
        if let Some(failure) = self.commands().run("set-up", &self.spec.set_up, None).await? {
            bail!(failure);
        }
        let opened = Arc::new(Access::open(&self.spec, self.recorder.secrets().clone()).await?);
        let access = self.access.get_or_init(|| opened);
        // A cluster that was not made for this run should be there already.
        let patience =
            if self.spec.set_up.is_empty() { Duration::from_secs(10) } else { self.scenario.cluster.start_timeout.0 };
        let server = access.server.authority.clone();
        let version =
            until(patience, || access.version()).await.with_context(|| format!("{server} does not answer"))?;
        self.recorder.record(Event::Sourced { origin: format!("{server}, at Kubernetes {version}"), version });
        self.recorder.record(Event::Foreign { server, read_only: self.spec.read_only });

        let mut workspace = None;
        if !self.spec.read_only {
            self.may_have_namespace.set(true);
            let created = Workspace::create(access, self.id).await;
            self.may_have_namespace.set(!matches!(&created, Err(error) if error.is::<workspace::Refused>()));
            workspace = Some(created?);
        }
        let invariants = self.scenario.invariants.iter().map(|invariant| &invariant.value);
        let supported = invariants.filter(|one| self.scenario.cluster.driver.has_all(one.check.capabilities()));
        let observers =
            ForeignObservers::start(access.clone(), workspace.as_ref(), supported, self.recorder.clone()).await?;
        self.enter(Stage::Stepping);
        self.steps(access).await?;
        observers.steps_are_done();
        self.enter(Stage::Settling);
        settle.await;
        self.enter(Stage::Auditing);
        observers.finish().await;
        Ok(())
    }

    async fn steps(&self, access: &Access) -> Result<()> {
        for (number, step) in (1_usize..).zip(&self.scenario.steps).filter(|(_, step)| step.is_wanted()) {
            let path = || number.to_string();
            self.recorder.record(Event::StepBegan { step: path(), id: step.id.clone(), what: step.describe() });
            let mut goes_on = true;
            match &step.action {
                Action::Upgrade(upgrade) => goes_on = self.upgrade(access, path(), upgrade.to.as_deref()).await?,
                Action::Observe(length) => {
                    self.audience.waiting("observing", length.0.0);
                    tokio::time::sleep(length.0.0).await;
                }
                other => bail!("the external driver cannot do `{}`", other.name()),
            }
            self.recorder.record(Event::StepEnded { step: path(), error: None });
            if !goes_on {
                break;
            }
        }
        Ok(())
    }

    /// Returns whether the command succeeded.
    async fn upgrade(&self, access: &Access, step: String, to: Option<&Build>) -> Result<bool> {
        self.recorder.record(Event::RolloutBegan { step: step.clone() });
        let failure = self.commands().run("upgrade", &self.spec.upgrade, to).await?;
        let wanted = to.and_then(Build::release);
        if failure.is_none() {
            let _ = until(SHOWING, || self.record_version(access, wanted)).await;
        }
        let (goals, succeeded) = (vec![Goal { slot: API, version: wanted.cloned() }], failure.is_none());
        self.recorder.record(Event::RolloutEnded { step, goals, stall: failure.map(|why| Stall { slot: None, why }) });
        Ok(succeeded)
    }

    /// Records nothing unless it finds an apiserver amiss, or has taken all its readings.
    async fn record_version(&self, access: &Access, wanted: Option<&Version>) -> Result<()> {
        // Providers add their own suffix, as in 1.33.4-eks-1.
        let plain = |version: Version| if Some(&version) == wanted { version } else { version.without_suffix() };
        let is_right =
            |answer: &Result<Version>| answer.as_ref().is_ok_and(|own| wanted.is_none_or(|wanted| wanted == own));
        let (mut answer, mut readings) = (access.version().await.map(plain), 1);
        while is_right(&answer) && wanted.is_some() && readings < VERSION_READINGS {
            (answer, readings) = (access.version().await.map(plain), readings + 1);
        }
        let health =
            Health { slot: API, version: answer.as_ref().ok().cloned(), not_ready: answer.as_ref().err().map(cause) };
        self.recorder.record(Event::Health(Box::new(health)));
        ensure!(is_right(&answer), "it is not at its version");
        Ok(())
    }

    /// What fails here keeps the run from holding, and must not hide a violation.
    pub async fn tear_down(&self, keep: bool) {
        let fail = |step: &str, error: String| {
            self.recorder.record(Event::StepEnded { step: step.to_owned(), error: Some(error) });
        };
        let is_doomed = !keep && !self.spec.tear_down.is_empty();
        if let Some(access) = self.access.get().filter(|_| self.may_have_namespace.get()) {
            // The longer the run, the more writes there are to delete.
            let limit = self.scenario.cluster.start_timeout.0 + (self.recorder.now() - Moment::default()) / 10;
            match workspace::remove(access, self.id, limit).await {
                Err(error) if is_doomed => tracing::warn!("{error:#}"),
                Err(error) => fail("clean-up", format!("{error:#}")),
                Ok(()) => {}
            }
        }
        if is_doomed {
            let ran = self.commands().run("tear-down", &self.spec.tear_down, None).await;
            ran.unwrap_or_else(|error| Some(cause(&error))).into_iter().for_each(|failure| fail("tear-down", failure));
        }
    }
}
