//! One container, and the orders that its agent takes.

mod link;
mod listener;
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
use rollproof_core::history::{Exit, Output};
use rollproof_core::node::NodeName;
use rollproof_engine::docker::Stdio;

pub(crate) use link::Link;
pub use listener::Process;
pub(crate) use listener::{Listener, elects};
pub use set::Nodes;

pub const DISK: &str = "/var/lib";

/// The key of a standing order that is given at the next boot alone.
const ONCE: &str = "once";
const CHORE: Duration = Duration::from_secs(60);

/// Runs `script`, which stops at its first error. What users wrote goes in `arguments`, where it stays text.
pub fn shell(script: &str, arguments: &[&str]) -> AgentRequest {
    AgentRequest::Exec { argv: script_line(script, arguments), timeout: CHORE, place: Place::Node }
}

/// As [`shell`], for a script that needs our tools, and of the node only its network.
pub fn shell_beside(script: &str, arguments: &[&str]) -> AgentRequest {
    AgentRequest::Exec { argv: script_line(script, arguments), timeout: CHORE, place: Place::Beside }
}

pub(crate) fn script_line(script: &str, arguments: &[&str]) -> Vec<String> {
    ["sh", "-ec", script, "sh"].iter().chain(arguments).map(ToString::to_string).collect()
}

pub struct Node {
    pub name: NodeName,
    /// `None` while it is down.
    link: Mutex<Option<Link>>,
    /// To the container of a node image, or of a controller's own image.
    guest: Mutex<Option<Link>>,
    has_node_image: bool,
    listener: Arc<Listener>,
    /// What it starts when it boots.
    started: Mutex<BTreeMap<Component, Vec<String>>>,
    /// Orders that are given again when it boots, each under a key.
    standing: Mutex<Vec<(String, AgentRequest)>>,
    /// Its clients go with it, so that a node that is built again gets new connections.
    pub(crate) etcd: tokio::sync::OnceCell<etcd_client::Client>,
    pub(crate) admin: tokio::sync::OnceCell<kube::Client>,
}

impl Node {
    pub(crate) fn new(name: NodeName, has_node_image: bool, listener: Listener) -> Self {
        let (link, guest, started, standing, etcd, admin) = Default::default();
        Self { name, link, guest, has_node_image, listener: Arc::new(listener), started, standing, etcd, admin }
    }

    /// Takes up its container, which has just started.
    pub(crate) fn attach(&self, stdio: Stdio) {
        self.listener.going_down.store(false, Ordering::Relaxed);
        *self.link.lock() = Some(self.listen_to(stdio));
    }

    pub(crate) fn attach_guest(&self, stdio: Stdio) {
        let link = self.listen_to(stdio);
        *self.guest.lock() = Some(link);
    }

    pub(crate) fn detach_guest(&self) {
        drop(self.guest.lock().take());
    }

    /// Gives the standing orders again, and starts what ran before it went down.
    pub(crate) async fn resume(&self) -> Result<()> {
        let standing: Vec<_> = self.standing.lock().iter().map(|(_, request)| request.clone()).collect();
        self.standing.lock().retain(|(key, _)| key != ONCE);
        let started = self.started.lock().clone();
        let starts =
            started.into_iter().map(|(component, argv)| AgentRequest::Process(component, ProcessCommand::Start(argv)));
        for request in standing.into_iter().chain(starts) {
            self.request(request).await?;
        }
        Ok(())
    }

    /// Lets `end` stop its containers, without taking that for a loss. `end` is told whether it has a guest.
    pub(crate) async fn go_down<F: Future<Output = Result<()>>>(&self, end: impl FnOnce(bool) -> F) -> Result<()> {
        self.listener.going_down.store(true, Ordering::Relaxed);
        let (link, guest) = (self.link.lock().take(), self.guest.lock().take());
        end(guest.is_some()).await?;
        drop(link);
        for component in self.running() {
            self.listener.hear(Some(Report::Exited { component, exit: Exit::Signal(9), asked: true }));
        }
        Ok(())
    }

    fn listen_to(&self, stdio: Stdio) -> Link {
        let listener = self.listener.clone();
        Link::new(stdio, move |report| listener.hear(report))
    }

    pub fn is_up(&self) -> bool {
        self.link.lock().is_some()
    }

    pub async fn request(&self, request: AgentRequest) -> Result<Reply> {
        let is_for_guest = match &request {
            AgentRequest::Process(..) | AgentRequest::Write(_) | AgentRequest::Clock(..) => {
                self.has_node_image || self.guest.lock().is_some()
            }
            AgentRequest::Usage | AgentRequest::Adopt(..) | AgentRequest::Exec { place: Place::Node, .. } => {
                self.has_node_image
            }
            _ => false,
        };
        let reply =
            if is_for_guest { &self.guest } else { &self.link }.lock().as_ref().map(|link| link.request(request));
        reply.with_context(|| format!("{} is down", self.name))?.await.with_context(|| self.name)
    }

    /// Gives `order` now, and again after each boot until `key` is withdrawn.
    pub async fn stand(&self, key: &str, request: AgentRequest) -> Result<Reply> {
        let reply = match self.request(request.clone()).await? {
            Reply::Output(output) => output.success().map(Reply::Text)?,
            reply => reply,
        };
        self.standing.lock().push((key.to_owned(), request));
        Ok(reply)
    }

    pub(crate) async fn set_clock(&self, component: Component, shift: Shift) -> Result<()> {
        let (key, request) = (format!("clock-{component}"), AgentRequest::Clock(component, shift));
        self.standing.lock().retain(|(own, _)| *own != key);
        // First, since a standing order that releases a process needs its dial.
        self.standing.lock().insert(0, (key, request.clone()));
        self.if_up(request).await
    }

    /// Ends the standing orders under `key`, and gives those that `undo` them if the node is up.
    pub async fn withdraw(&self, key: &str, undo: impl IntoIterator<Item = AgentRequest>) -> Result<()> {
        self.standing.lock().retain(|(own, _)| own != key);
        for request in undo.into_iter().collect::<Vec<_>>() {
            self.if_up(request).await?;
        }
        Ok(())
    }

    /// Gives an order that repairs the node's files: now or, if it is down, when it boots.
    pub async fn mend(&self, request: AgentRequest) -> Result<()> {
        if self.is_up() {
            return self.if_up(request).await;
        }
        self.standing.lock().push((ONCE.to_owned(), request));
        Ok(())
    }

    async fn if_up(&self, request: AgentRequest) -> Result<()> {
        match self.request(request).await {
            Ok(Reply::Output(output)) => output.success().map(drop),
            Err(error) if self.is_up() => Err(error),
            _ => Ok(()),
        }
    }

    pub async fn output(&self, exec: AgentRequest) -> Result<Output> {
        match self.request(exec).await? {
            Reply::Output(output) => Ok(output),
            other => bail!("the agent of {} answered {other:?}", self.name),
        }
    }

    /// What `script` printed, if it succeeded.
    pub async fn run(&self, script: &str, arguments: &[&str]) -> Result<String> {
        self.output(shell(script, arguments)).await?.success().with_context(|| self.name)
    }

    pub async fn run_beside(&self, script: &str, arguments: &[&str]) -> Result<String> {
        self.output(shell_beside(script, arguments)).await?.success().with_context(|| self.name)
    }

    /// On a node that is down, it starts when the node boots.
    pub(crate) async fn start(&self, component: Component, argv: Vec<String>) -> Result<()> {
        let component = self.listener.process_of(component);
        self.started.lock().insert(component, argv.clone());
        self.if_up(AgentRequest::Process(component, ProcessCommand::Start(argv))).await
    }

    pub(crate) async fn stop(&self, component: Component, grace: Duration) -> Result<()> {
        let component = self.listener.process_of(component);
        self.listener.note_stopping(component);
        self.started.lock().remove(&component);
        self.if_up(AgentRequest::Process(component, ProcessCommand::Stop(grace))).await
    }

    /// Does `work`, which makes `component` exit for good if it succeeds.
    pub(crate) async fn ending_with<T>(
        &self,
        component: Component,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        self.if_up(AgentRequest::Process(component, ProcessCommand::Retire)).await?;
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
        for link in [&self.guest, &self.link] {
            let link = link.lock().take();
            if let Some(link) = link.filter(|_| kept) {
                let _ = link.request(AgentRequest::Outlive).await;
            }
        }
    }
}
