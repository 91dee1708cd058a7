//! The `external` driver: observes a user's cluster while the user's command upgrades it.

mod access;
mod api;
mod command;
mod informer;
mod inventory;
mod kubeconfig;
mod login;
mod nodes;
mod process;
mod reading;
mod renewal;
mod role;
mod rollout;
mod transcript;
mod workspace;

use std::cell::OnceCell;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use nix::sys::signal::Signal;
use tokio::sync::SetOnce;

use rollproof_agent::wait::until;
use rollproof_cluster::recorder::Recorder;
use rollproof_core::history::{Event, Moment};
use rollproof_core::text::cause;
use rollproof_scenario::Scenario;
use rollproof_scenario::invariant::Check;
use rollproof_scenario::spec::ExternalSpec;

use crate::context::RolloutPerformer;
use crate::observe::Observed;
use access::Access;
use api::ExternalApi;
use command::{Commands, check_program, check_variables};
use kubeconfig::{Chosen, KubeconfigFiles};
use nodes::WatchedNodes;
use rollout::CommandRollouts;
use workspace::Workspace;

pub use reading::Source;
pub use role::least_role;

const RAN_OUT: &str = "the credentials have run out, or are not accepted";

/// What can be told of a cluster that is there already, before anything is asked of it.
/// Returns its server.
pub fn check(spec: &ExternalSpec) -> Result<String> {
    choose(spec, &KubeconfigFiles::new(spec, Default::default())).map(|chosen| chosen.server.authority)
}

fn choose(spec: &ExternalSpec, kubeconfig: &KubeconfigFiles) -> Result<Chosen> {
    check_program(spec, &spec.upgrade)?;
    let chosen = kubeconfig.choose(spec.context.as_deref())?;
    (!spec.upgrade.is_empty()).then(|| check_variables(&chosen)).transpose()?;
    Ok(chosen)
}

pub struct ExternalRun {
    id: String,
    commands: Rc<Commands>,
    start_timeout: Duration,
    rollout_limit: Duration,
    recorder: Recorder,
    access: OnceCell<Arc<Access>>,
    workspace: OnceCell<Arc<Workspace>>,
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
        let timeout = spec.timeout.map(|timeout| timeout.0);
        let commands = Rc::new(Commands::new(spec, folder.to_owned(), recorder.secrets().clone()));
        let (access, workspace, lost) = Default::default();
        Self {
            id: id.to_owned(),
            rollout_limit: limits.max().into_iter().chain(timeout).min().unwrap_or_default(),
            commands,
            start_timeout: cluster.start_timeout.0,
            recorder,
            access,
            workspace,
            lost,
        }
    }

    /// Completes if the run cannot go on, for a reason that says nothing about the cluster.
    pub async fn aborted(&self) -> anyhow::Error {
        anyhow::anyhow!("{}", self.lost.wait().await)
    }

    /// Runs the set-up command and makes a workspace. Returns what the observers and the steps work with.
    pub async fn connect(&self) -> Result<(Observed, Box<dyn RolloutPerformer>)> {
        let Commands { spec, kubeconfig, .. } = &*self.commands;
        if let Some(failure) =
            self.commands.set_up_or_tear_down("set-up", &spec.set_up, spec.context.as_deref()).await?
        {
            bail!(failure);
        }
        let chosen = choose(spec, kubeconfig)?;
        let (context, server) = (chosen.context.clone(), chosen.server.authority.clone());
        tracing::info!("{:>7} watching the context {context}, at {server}", "");
        // Before the login, which may renew a token that the command needs too.
        (!spec.upgrade.is_empty()).then(|| kubeconfig.copy_with_current(&context)).transpose()?;
        let opened = Arc::new(Access::open(kubeconfig.clone(), chosen, self.recorder.secrets().clone()).await?);
        let access = self.access.get_or_init(|| opened);
        // A cluster that was not made for this run should be there already.
        let limit = if spec.set_up.is_empty() { Duration::from_secs(10) } else { self.start_timeout };
        let version = until(limit, || async { access.version().await.context(RAN_OUT)? }).await;
        let version = version.with_context(|| format!("{server} does not answer"))?;
        let origin = format!("the context {context}: {server}, at Kubernetes {version}");
        self.recorder.record(Event::Sourced { origin, version: version.binary });
        self.recorder.record(Event::External { server, read_only: spec.read_only });

        if !spec.read_only {
            let workspace = self.workspace.get_or_init(|| Arc::new(Workspace::new(access.clone(), &self.id, spec)));
            tracing::info!("{:>7} writing to the namespace {}", "", workspace.config_maps.namespace);
            workspace.create().await?;
        }
        let nodes = Arc::new(WatchedNodes::new(access));
        let api = ExternalApi::new(access.clone(), self.workspace.get().cloned(), nodes.clone(), self.recorder.clone());
        let rollouts = CommandRollouts {
            commands: self.commands.clone(),
            access: access.clone(),
            nodes,
            lost: self.lost.clone(),
            limit: self.rollout_limit,
        };
        Ok((Observed::of_api(Arc::new(api)), Box::new(rollouts)))
    }

    /// What fails here keeps the run from holding, and must not hide a violation.
    pub async fn tear_down(&self, keep: bool, asked_to_end: &SetOnce<Signal>) {
        let fail = |step: &str, error: String| {
            self.recorder.record(Event::StepEnded { step: step.to_owned(), error: Some(error) });
        };
        let tear_down = &self.commands.spec.tear_down;
        let tears_down = !keep && !tear_down.is_empty();
        // The longer the run, the more writes there are to delete.
        let limit = self.start_timeout + (self.recorder.now() - Moment::default()) / 10;
        let remove = || async {
            futures::future::OptionFuture::from(self.workspace.get().map(|it| it.remove(limit))).await.transpose()
        };
        // At once, since a CI runner that has cancelled its job does not wait for long.
        let (was_running, (mut removed, ())) =
            (self.commands.is_running(), tokio::join!(remove(), self.commands.wait_for_leftover(asked_to_end)));
        // The upgrade may have kept the API down.
        if removed.is_err() && was_running {
            removed = remove().await;
        }
        match removed {
            Err(error) if tears_down => tracing::warn!("{}", cause(&error)),
            Err(error) => fail("clean-up", cause(&error)),
            Ok(_) => {}
        }
        if tears_down {
            let context = self.access.get().map(|access| &*access.context).or(self.commands.spec.context.as_deref());
            let ran = self.commands.set_up_or_tear_down("tear-down", tear_down, context).await;
            ran.unwrap_or_else(|error| Some(cause(&error))).into_iter().for_each(|failure| fail("tear-down", failure));
        }
        self.commands.finish(tears_down);
    }
}
