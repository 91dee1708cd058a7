//! One container, and what its agent reports.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use parking_lot::Mutex;
use tokio::sync::{SetOnce, watch};

use super::link::Link;
use super::{Cluster, Logs};
use crate::agent::protocol::{Order, Reply, Report, Wish};
use crate::component::Component;
use crate::engine::{ContainerSpec, Disk, Power, Stdio};
use crate::history::{Event, Exit, Output, Recorder};
use crate::node::{NodeName, Slot};

pub const DISK: &str = "/var/lib";
const DISK_BYTES: u64 = 1 << 30;
/// The key of a standing order that is given at the next boot alone.
const ONCE: &str = "once";
const CHORE: Duration = Duration::from_secs(60);

/// The last byte of a node's address. It follows from the name, so no node ever inherits another's address.
pub fn host_number(node: NodeName) -> u8 {
    match node {
        NodeName::Balancer => 2,
        NodeName::ControlPlane(number) => number.saturating_add(10),
        NodeName::Member(number) => number.saturating_add(90),
        NodeName::Worker(number) => number.saturating_add(170),
    }
}

/// Runs `script`, which stops at its first error. What users wrote goes in `arguments`, where it stays text.
pub fn shell(script: &str, arguments: &[&str]) -> Order {
    let argv = ["sh", "-ec", script, "sh"].iter().chain(arguments).map(ToString::to_string).collect();
    Order::Exec { argv, timeout: CHORE }
}

/// Controllers elect a leader unless they are told not to.
pub(super) fn elects(argv: &[String]) -> bool {
    let mut settings = argv.iter().filter_map(|argument| argument.strip_prefix("--leader-elect="));
    settings.next_back().is_none_or(|value| !matches!(&*value.to_lowercase(), "false" | "f" | "0"))
}

#[derive(Clone, Debug, Default)]
pub struct Process {
    /// `None` while it does not run.
    pub pid: Option<u32>,
    pub argv: Vec<String>,
    /// How many faults keep it stopped.
    pub freezes: usize,
    pub starts: usize,
    pub unasked_exits: usize,
}

pub struct Node {
    pub name: NodeName,
    /// `None` while it is down.
    link: Mutex<Option<Link>>,
    listener: Arc<Listener>,
    /// What it starts when it boots.
    started: Mutex<BTreeMap<Component, Vec<String>>>,
    /// Orders that are given again when it boots, each under a key.
    standing: Mutex<Vec<(String, Order)>>,
    pub(super) etcd: tokio::sync::OnceCell<etcd_client::Client>,
    pub(super) admin: tokio::sync::OnceCell<kube::Client>,
}

pub(super) fn container(cluster: &Cluster, name: NodeName) -> ContainerSpec {
    // A shell as the first process reaps the orphans that a container runtime leaves.
    let reaper = ["sh", "-c", "\"$@\" agent; exit $?", "sh"].map(String::from);
    let for_pods = name.runs(Component::Containerd).then_some(Power::Containers);
    ContainerSpec {
        hostname: name.to_string(),
        image: cluster.shelves.0.image.clone(),
        command: reaper.into_iter().chain(cluster.shelves.0.agent_command.clone()).collect(),
        host: Some(host_number(name)),
        neighbours: cluster.needs.nodes.iter().map(|node| (node.to_string(), host_number(*node))).collect(),
        shelves: cluster.shelves.mounts(),
        disk: Disk { owner: name.to_string(), path: DISK, bytes: DISK_BYTES },
        powers: BTreeSet::from_iter(cluster.needs.powers.iter().copied().chain(for_pods)),
    }
}

impl Node {
    pub(super) async fn create(cluster: &Cluster, name: NodeName) -> Result<Arc<Self>> {
        let listener = Arc::new(Listener {
            node: name,
            recorder: cluster.recorder.clone(),
            logs: cluster.logs.clone(),
            processes: watch::Sender::default(),
            going_down: AtomicBool::new(false),
            lost: cluster.lost.clone(),
        });
        let (link, started, standing, etcd, admin) = Default::default();
        let node = Arc::new(Self { name, link, listener, started, standing, etcd, admin });
        node.come_up(cluster.sandbox.start(container(cluster, name)).await?).await?;
        Ok(node)
    }

    /// Takes up a container that has just started.
    pub(super) async fn come_up(&self, stdio: Stdio) -> Result<()> {
        let listener = self.listener.clone();
        listener.going_down.store(false, Ordering::Relaxed);
        *self.link.lock() = Some(Link::new(stdio, move |report| listener.hear(report)));
        let standing: Vec<_> = self.standing.lock().iter().map(|(_, order)| order.clone()).collect();
        self.standing.lock().retain(|(key, _)| key != ONCE);
        let started = self.started.lock().clone();
        let starts = started.into_iter().map(|(component, argv)| Order::Process(component, Wish::Start(argv)));
        for order in standing.into_iter().chain(starts) {
            self.order(order).await?;
        }
        Ok(())
    }

    /// Lets `end` stop the container, without taking that for a loss.
    pub(super) async fn go_down(&self, end: impl Future<Output = Result<()>>) -> Result<()> {
        self.listener.going_down.store(true, Ordering::Relaxed);
        let link = self.link.lock().take();
        end.await?;
        drop(link);
        for component in self.running() {
            self.listener.hear(Some(Report::Exited { component, exit: Exit::Signal(9), asked: true }));
        }
        Ok(())
    }

    pub fn is_up(&self) -> bool {
        self.link.lock().is_some()
    }

    pub async fn order(&self, order: Order) -> Result<Reply> {
        let reply = self.link.lock().as_ref().map(|link| link.order(order));
        reply.with_context(|| format!("{} is down", self.name))?.await.with_context(|| self.name)
    }

    /// Gives `order` now, and again after each boot until `key` is withdrawn.
    pub async fn stand(&self, key: &str, order: Order) -> Result<Reply> {
        let reply = match self.order(order.clone()).await? {
            Reply::Output(output) => output.success().map(Reply::Text)?,
            reply => reply,
        };
        self.standing.lock().push((key.to_owned(), order));
        Ok(reply)
    }

    /// Ends the standing orders under `key`, and gives those that `undo` them if the node is up.
    pub async fn withdraw(&self, key: &str, undo: impl IntoIterator<Item = Order>) -> Result<()> {
        self.standing.lock().retain(|(own, _)| own != key);
        for order in undo.into_iter().collect::<Vec<_>>() {
            self.if_up(order).await?;
        }
        Ok(())
    }

    /// Gives an order that repairs the node's files: now or, if it is down, when it boots.
    pub async fn mend(&self, order: Order) -> Result<()> {
        if self.is_up() {
            return self.if_up(order).await;
        }
        self.standing.lock().push((ONCE.to_owned(), order));
        Ok(())
    }

    async fn if_up(&self, order: Order) -> Result<()> {
        match self.order(order).await {
            Ok(Reply::Output(output)) => output.success().map(drop),
            Err(error) if self.is_up() => Err(error),
            _ => Ok(()),
        }
    }

    pub async fn output(&self, exec: Order) -> Result<Output> {
        match self.order(exec).await? {
            Reply::Output(output) => Ok(output),
            other => bail!("the agent of {} answered {other:?}", self.name),
        }
    }

    /// What `script` printed, if it succeeded.
    pub async fn run(&self, script: &str, arguments: &[&str]) -> Result<String> {
        self.output(shell(script, arguments)).await?.success().with_context(|| self.name)
    }

    /// On a node that is down, it starts when the node boots.
    pub(super) async fn start(&self, component: Component, argv: Vec<String>) -> Result<()> {
        self.started.lock().insert(component, argv.clone());
        self.if_up(Order::Process(component, Wish::Start(argv))).await
    }

    pub(super) async fn stop(&self, component: Component, grace: Duration) -> Result<()> {
        self.started.lock().remove(&component);
        self.if_up(Order::Process(component, Wish::Stop(grace))).await
    }

    /// Does `work`, which makes `component` exit for good if it succeeds.
    pub(super) async fn ending_with<T>(
        &self,
        component: Component,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        self.if_up(Order::Process(component, Wish::Retire)).await?;
        let argv = self.started.lock().remove(&component);
        let result = work.await;
        if let (Err(_), Some(argv)) = (&result, argv) {
            self.start(component, argv).await?;
        }
        result
    }

    /// Whether it is meant to run, be it running or not.
    pub fn is_started(&self, component: Component) -> bool {
        self.started.lock().contains_key(&component)
    }

    pub fn process(&self, component: Component) -> Process {
        self.listener.processes.borrow().get(&component).cloned().unwrap_or_default()
    }

    /// Counts one more fault that keeps it stopped, or one less.
    pub fn count_freeze(&self, component: Component, change: isize) {
        self.listener.change(component, |process| process.freezes = process.freezes.saturating_add_signed(change));
    }

    pub fn is_frozen(&self, component: Component) -> bool {
        self.process(component).freezes > 0
    }

    pub fn running(&self) -> Vec<Component> {
        let processes = self.listener.processes.borrow();
        processes.iter().filter(|(_, process)| process.pid.is_some()).map(|(component, _)| *component).collect()
    }

    /// Completes once `component` is as `wanted`. The caller sets the deadline.
    pub async fn process_becomes(&self, component: Component, wanted: impl Fn(&Process) -> bool) {
        let mut processes = self.listener.processes.subscribe();
        let _ = processes.wait_for(|all| all.get(&component).is_some_and(&wanted)).await;
    }

    pub(super) async fn release(&self, kept: bool) {
        if kept {
            let _ = self.order(Order::Outlive).await;
        }
        *self.link.lock() = None;
    }
}

struct Listener {
    node: NodeName,
    recorder: Recorder,
    logs: Arc<Logs>,
    processes: watch::Sender<BTreeMap<Component, Process>>,
    going_down: AtomicBool,
    lost: Arc<SetOnce<String>>,
}

impl Listener {
    fn hear(&self, report: Option<Report>) {
        let slot = |component| Slot::new(self.node, component);
        match report {
            Some(Report::Log { component, text }) => self.logs.append(slot(component), &text),
            Some(Report::Started { component, pid, argv }) => {
                self.logs.append(slot(component), "");
                let unelected = Component::ELECTING.contains(&component) && !elects(&argv);
                self.recorder.record(Event::ProcessStarted { slot: slot(component), pid, unelected });
                self.change(component, |process| {
                    (process.pid, process.argv, process.starts) = (Some(pid), argv, process.starts + 1);
                });
            }
            Some(Report::Exited { component, exit, asked }) => {
                self.recorder.record(Event::ProcessExited { slot: slot(component), exit, asked });
                self.change(component, |process| {
                    process.freezes = 0;
                    (process.pid, process.unasked_exits) = (None, process.unasked_exits + usize::from(!asked));
                });
            }
            None if !self.going_down.load(Ordering::Relaxed) => {
                self.recorder.record(Event::NodeLost { node: self.node });
                let _ = self.lost.set(format!("the container of {} ended, or the engine did", self.node));
            }
            Some(Report::Reply { .. }) | None => {}
        }
    }

    fn change(&self, component: Component, change: impl FnOnce(&mut Process)) {
        self.processes.send_modify(|all| change(all.entry(component).or_default()));
    }
}
