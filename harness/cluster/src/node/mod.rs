//! One node: its containers, and the requests that their agents take.

pub(crate) mod audit_log;
mod link;
mod listener;
mod log_digest;
mod set;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use parking_lot::Mutex;

use rollproof_agent::clock::Shift;
use rollproof_agent::protocol::{AgentRequest, Place, ProcessCommand, Reply, Report};
use rollproof_core::component::Component;
use rollproof_core::history::{Exit, Output, Right};
use rollproof_core::node::NodeName;
use rollproof_engine::docker::Stdio;

pub use audit_log::Use;
pub(crate) use link::Link;
pub use listener::Process;
pub(crate) use listener::{Listener, elects};
pub use set::Nodes;

pub const DISK: &str = "/var/lib";

/// The key of a request that is sent at the next boot only.
const ONCE: &str = "once";
const COMMAND_TIMEOUT: Duration = Duration::from_secs(60);

/// Runs `script`, which stops at its first error. What users wrote goes in `arguments`, where it stays text.
pub fn shell(script: &str, arguments: &[&str]) -> AgentRequest {
    AgentRequest::Exec { argv: script_line(script, arguments), timeout: COMMAND_TIMEOUT, place: Place::Node }
}

/// As [`shell`], in the base container: for a script that needs our tools, and only the node's network.
pub fn shell_in_base(script: &str, arguments: &[&str]) -> AgentRequest {
    AgentRequest::Exec { argv: script_line(script, arguments), timeout: COMMAND_TIMEOUT, place: Place::BaseContainer }
}

pub(crate) fn script_line(script: &str, arguments: &[&str]) -> Vec<String> {
    ["sh", "-ec", script, "sh"].iter().chain(arguments).map(ToString::to_string).collect()
}

pub struct Node {
    pub name: NodeName,
    /// `None` while it is down.
    link: Mutex<Option<Link>>,
    /// To the container of a node image, or of a controller's own image.
    image_link: Mutex<Option<Link>>,
    has_node_image: bool,
    listener: Arc<Listener>,
    /// What it starts when it boots.
    started: Mutex<BTreeMap<Component, Vec<String>>>,
    /// Requests that are sent again when it boots, each under a key.
    persistent: Mutex<Vec<(String, AgentRequest)>>,
    /// Its clients go with it, so that a node that is built again gets new connections.
    pub(crate) etcd: tokio::sync::OnceCell<etcd_client::Client>,
    pub(crate) admin: tokio::sync::OnceCell<kube::Client>,
}

impl Node {
    pub(crate) fn new(name: NodeName, has_node_image: bool, listener: Listener) -> Self {
        let (link, image_link, started, persistent, etcd, admin) = Default::default();
        Self { name, link, image_link, has_node_image, listener: Arc::new(listener), started, persistent, etcd, admin }
    }

    /// Attaches to its base container, which has just started.
    pub(crate) fn attach(&self, stdio: Stdio) {
        self.listener.going_down.store(false, Ordering::Relaxed);
        *self.link.lock() = Some(self.listen_to(stdio));
    }

    pub(crate) fn attach_image_container(&self, stdio: Stdio) {
        let link = self.listen_to(stdio);
        *self.image_link.lock() = Some(link);
    }

    /// Sends the persistent requests again, and starts what ran before it went down.
    pub(crate) async fn resume(&self) -> Result<()> {
        let persistent: Vec<_> = self.persistent.lock().iter().map(|(_, request)| request.clone()).collect();
        self.persistent.lock().retain(|(key, _)| key != ONCE);
        let started = self.started.lock().clone();
        let starts =
            started.into_iter().map(|(component, argv)| AgentRequest::Process(component, ProcessCommand::Start(argv)));
        for request in persistent.into_iter().chain(starts) {
            self.request(request).await?;
        }
        Ok(())
    }

    /// Lets `end` stop its containers, without that ending the run. `end` is told whether it has an image container.
    pub(crate) async fn go_down<F: Future<Output = Result<()>>>(&self, end: impl FnOnce(bool) -> F) -> Result<()> {
        self.listener.going_down.store(true, Ordering::Relaxed);
        let (link, image_link) = (self.link.lock().take(), self.image_link.lock().take());
        end(image_link.is_some()).await?;
        drop(link);
        for component in self.running() {
            self.listener.handle(Some(Report::Exited { component, exit: Exit::Signal(9), asked: true }));
        }
        Ok(())
    }

    fn listen_to(&self, stdio: Stdio) -> Link {
        let listener = self.listener.clone();
        Link::new(stdio, move |report| listener.handle(report))
    }

    pub fn is_up(&self) -> bool {
        self.link.lock().is_some()
    }

    pub async fn request(&self, request: AgentRequest) -> Result<Reply> {
        let is_for_image_container = match &request {
            AgentRequest::Process(..) | AgentRequest::Write(_) | AgentRequest::Clock(..) => {
                self.has_node_image || self.image_link.lock().is_some()
            }
            AgentRequest::Usage | AgentRequest::Adopt(..) | AgentRequest::Exec { place: Place::Node, .. } => {
                self.has_node_image
            }
            _ => false,
        };
        let reply = if is_for_image_container { &self.image_link } else { &self.link }
            .lock()
            .as_ref()
            .map(|link| link.request(request));
        reply.with_context(|| format!("{} is down", self.name))?.await.with_context(|| self.name)
    }

    /// Sends `request` now, and again after each boot until `key` is cancelled.
    pub async fn request_persistent(&self, key: &str, request: AgentRequest) -> Result<Reply> {
        let reply = match self.request(request.clone()).await? {
            Reply::Output(output) => output.success().map(Reply::Text)?,
            reply => reply,
        };
        self.persistent.lock().push((key.to_owned(), request));
        Ok(reply)
    }

    pub(crate) async fn set_clock(&self, component: Component, shift: Shift) -> Result<()> {
        let request = AgentRequest::Clock(component, shift);
        self.send_first_at_boot(format!("clock-{component}"), request.clone());
        self.request_if_up(request).await
    }

    pub(crate) async fn set_skipped(&self, components: Vec<Component>, total: Duration) -> Result<()> {
        let pids = components.iter().filter_map(|component| self.process(*component).pid).collect();
        let request = |pids| AgentRequest::Skip { total, components: components.clone(), pids };
        self.send_first_at_boot("skipped".to_owned(), request(Vec::new()));
        self.request_if_up(request(pids)).await
    }

    /// A later request may start a process, which needs its shift file.
    fn send_first_at_boot(&self, key: String, request: AgentRequest) {
        let mut persistent = self.persistent.lock();
        persistent.retain(|(other, _)| *other != key);
        persistent.insert(0, (key, request));
    }

    /// Forgets the persistent requests under `key`, and sends those that `undo` them if the node is up.
    pub async fn cancel_persistent(&self, key: &str, undo: impl IntoIterator<Item = AgentRequest>) -> Result<()> {
        self.persistent.lock().retain(|(other, _)| other != key);
        for request in undo.into_iter().collect::<Vec<_>>() {
            self.request_if_up(request).await?;
        }
        Ok(())
    }

    /// For repairing the node's files, which outlast a crash.
    pub async fn request_now_or_at_boot(&self, request: AgentRequest) -> Result<()> {
        if self.is_up() {
            return self.request_if_up(request).await;
        }
        self.persistent.lock().push((ONCE.to_owned(), request));
        Ok(())
    }

    /// Does nothing on a node that is down.
    pub async fn request_if_up(&self, request: AgentRequest) -> Result<()> {
        match self.request(request).await {
            Ok(Reply::Output(output)) => output.success().map(drop),
            Err(error) if self.is_up() => Err(error),
            _ => Ok(()),
        }
    }

    pub async fn output(&self, exec: AgentRequest) -> Result<Output> {
        match self.request(exec).await? {
            Reply::Output(output) => Ok(output),
            _ => bail!("the agent of {} did not say how the command ended", self.name),
        }
    }

    /// What `script` printed, if it succeeded.
    pub async fn run(&self, script: &str, arguments: &[&str]) -> Result<String> {
        self.output(shell(script, arguments)).await?.success().with_context(|| self.name)
    }

    pub async fn run_in_base(&self, script: &str, arguments: &[&str]) -> Result<String> {
        self.output(shell_in_base(script, arguments)).await?.success().with_context(|| self.name)
    }

    /// On a node that is down, it starts when the node boots.
    pub(crate) async fn start(&self, component: Component, argv: Vec<String>) -> Result<()> {
        let component = self.listener.process_of(component);
        self.started.lock().insert(component, argv.clone());
        self.request_if_up(AgentRequest::Process(component, ProcessCommand::Start(argv))).await
    }

    pub(crate) async fn stop(&self, component: Component, grace: Duration) -> Result<()> {
        let component = self.listener.process_of(component);
        self.listener.note_stopping(component);
        self.started.lock().remove(&component);
        self.request_if_up(AgentRequest::Process(component, ProcessCommand::Stop(grace))).await
    }

    /// Does `work`, which makes `component` exit for good if it succeeds.
    pub(crate) async fn expecting_exit<T>(
        &self,
        component: Component,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        self.request_if_up(AgentRequest::Process(component, ProcessCommand::DoNotRestart)).await?;
        let argv = self.started.lock().remove(&component);
        let result = work.await;
        if let (Err(_), Some(argv)) = (&result, argv) {
            self.start(component, argv).await?;
        }
        result
    }

    /// Whether it is meant to run, be it running or not.
    pub fn is_started(&self, component: Component) -> bool {
        self.started.lock().contains_key(&self.listener.process_of(component))
    }

    pub fn process(&self, component: Component) -> Process {
        self.listener.processes.borrow().get(&self.listener.process_of(component)).cloned().unwrap_or_default()
    }

    /// As far as its apiserver's audit log shows.
    pub fn rights_in_use(&self) -> BTreeMap<Right, Use> {
        self.listener.audit.uses.lock().clone()
    }

    /// For a process that is given up on.
    pub fn record_last_lines(&self, component: Component) {
        self.listener.record_last_lines(component);
    }

    /// Counts one more fault that keeps it stopped, or one less.
    pub fn count_freeze(&self, component: Component, change: isize) {
        self.listener.change(component, |process| process.freezes = process.freezes.saturating_add_signed(change));
    }

    pub fn is_frozen(&self, component: Component) -> bool {
        self.process(component).freezes > 0
    }

    /// It runs, and no fault has it frozen.
    pub fn is_awake(&self, component: Component) -> bool {
        self.process(component).pid.is_some() && !self.is_frozen(component)
    }

    pub fn running(&self) -> Vec<Component> {
        let processes = self.listener.processes.borrow();
        processes.iter().filter(|(_, process)| process.pid.is_some()).map(|(component, _)| *component).collect()
    }

    /// Completes once `component` is as `wanted`. The caller sets the deadline.
    pub async fn process_becomes(&self, component: Component, wanted: impl Fn(&Process) -> bool) {
        let mut processes = self.listener.processes.subscribe();
        let _ = processes.wait_for(|all| all.get(&self.listener.process_of(component)).is_some_and(&wanted)).await;
    }

    pub(crate) async fn release(&self, kept: bool) {
        for link in [&self.image_link, &self.link] {
            let link = link.lock().take();
            if let Some(link) = link.filter(|_| kept) {
                let _ = link.request(AgentRequest::Outlive).await;
            }
        }
    }
}
