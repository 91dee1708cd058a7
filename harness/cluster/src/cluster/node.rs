//! One container, and the orders that its agent takes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use parking_lot::Mutex;

use rollproof_agent::clock::Shift;
use rollproof_agent::protocol::{Order, Place, Reply, Report, Wish};
use rollproof_core::component::Component;
use rollproof_core::history::{Exit, Output};
use rollproof_core::node::NodeName;
use rollproof_core::value::Power;
use rollproof_engine::docker::{ContainerSpec, Disk, Stdio};
use rollproof_scenario::spec::ClusterSpec;

use super::Cluster;
use super::link::Link;
use super::listener::{Listener, Process};

pub const DISK: &str = "/var/lib";
const DISK_BYTES: u64 = 1 << 30;
/// The key of a standing order that is given at the next boot alone.
const ONCE: &str = "once";
const CHORE: Duration = Duration::from_secs(60);

pub const RELAY: u8 = 6;
/// No container has it.
pub const NOWHERE: u8 = 7;

/// The last byte of a node's address. It follows from the name, so no node ever inherits another's address.
pub fn host_number(spec: &ClusterSpec, node: NodeName) -> u8 {
    match node {
        NodeName::Balancer => 2,
        NodeName::Bootstrap => 3,
        NodeName::Vault => 4,
        NodeName::Database => 5,
        NodeName::Controller(_) => {
            let index = spec.controllers.get_index_of(&node).and_then(|index| u8::try_from(index).ok());
            index.unwrap_or(u8::MAX).saturating_add(246)
        }
        NodeName::ControlPlane(number) => number.saturating_add(10),
        NodeName::Member(number) => number.saturating_add(90),
        NodeName::Worker(number) => number.saturating_add(170),
    }
}

/// Runs `script`, which stops at its first error. What users wrote goes in `arguments`, where it stays text.
pub fn shell(script: &str, arguments: &[&str]) -> Order {
    Order::Exec { argv: script_line(script, arguments), timeout: CHORE, place: Place::Node }
}

/// As [`shell`], for a script that needs our tools, and of the node only its network.
pub fn shell_beside(script: &str, arguments: &[&str]) -> Order {
    Order::Exec { argv: script_line(script, arguments), timeout: CHORE, place: Place::Beside }
}

pub(super) fn script_line(script: &str, arguments: &[&str]) -> Vec<String> {
    ["sh", "-ec", script, "sh"].iter().chain(arguments).map(ToString::to_string).collect()
}

pub struct Node {
    pub name: NodeName,
    /// `None` while it is down.
    link: Mutex<Option<Link>>,
    /// To the container of a node image, or of a controller's own image.
    guest: Mutex<Option<Link>>,
    is_machine: bool,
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
    let for_pods = (name.runs(Component::Containerd) && !cluster.spec.is_machine(name)).then_some(Power::Containers);
    let own_image = cluster.shelves.0.database_image.clone().filter(|_| name == NodeName::Database);
    ContainerSpec {
        hostname: name.to_string(),
        image: own_image.unwrap_or_else(|| cluster.shelves.0.image.clone()),
        command: reaper.into_iter().chain(cluster.shelves.0.agent_command.clone()).collect(),
        env: cluster.environment_of(name),
        host: Some(host_number(&cluster.spec, name)),
        neighbours: cluster
            .needs
            .nodes
            .iter()
            .map(|node| (node.to_string(), host_number(&cluster.spec, *node)))
            .collect(),
        shelves: cluster.shelves.mounts(),
        disk: Disk { owner: name.to_string(), path: DISK, bytes: DISK_BYTES },
        powers: BTreeSet::from_iter(cluster.needs.powers.iter().copied().chain(for_pods)),
    }
}

pub(super) fn relay(cluster: &Cluster) -> ContainerSpec {
    // No controller can have this name.
    let hostname = "Relay".to_owned();
    ContainerSpec {
        command: [cluster.shelves.0.agent_command.clone(), vec!["relay".to_owned()]].concat(),
        host: Some(RELAY),
        disk: Disk { owner: hostname.clone(), path: DISK, bytes: DISK_BYTES },
        hostname,
        powers: BTreeSet::new(),
        ..container(cluster, NodeName::Balancer)
    }
}

impl Node {
    pub(super) async fn create(cluster: &Cluster, name: NodeName) -> Result<Arc<Self>> {
        let listener = Arc::new(Listener::new(cluster, name));
        let (link, guest, started, standing, etcd, admin) = Default::default();
        let node = Arc::new(Self {
            name,
            link,
            guest,
            is_machine: cluster.spec.is_machine(name),
            listener,
            started,
            standing,
            etcd,
            admin,
        });
        node.come_up(cluster, cluster.sandbox.start(container(cluster, name)).await?).await?;
        Ok(node)
    }

    /// Takes up a container that has just started.
    pub(super) async fn come_up(&self, cluster: &Cluster, stdio: Stdio) -> Result<()> {
        self.listener.going_down.store(false, Ordering::Relaxed);
        *self.link.lock() = Some(self.listen_to(stdio));
        self.start_guest(cluster).await?;
        let standing: Vec<_> = self.standing.lock().iter().map(|(_, order)| order.clone()).collect();
        self.standing.lock().retain(|(key, _)| key != ONCE);
        let started = self.started.lock().clone();
        let starts = started.into_iter().map(|(component, argv)| Order::Process(component, Wish::Start(argv)));
        for order in standing.into_iter().chain(starts) {
            self.order(order).await?;
        }
        Ok(())
    }

    fn listen_to(&self, stdio: Stdio) -> Link {
        let listener = self.listener.clone();
        Link::new(stdio, move |report| listener.hear(report))
    }

    async fn start_guest(&self, cluster: &Cluster) -> Result<()> {
        let guest =
            if self.is_machine { Some(cluster.machine(self.name)?) } else { cluster.controller_guest(self.name) };
        let Some(guest) = guest else { return Ok(()) };
        let link = self.listen_to(cluster.sandbox.start_guest(guest).await?);
        *self.guest.lock() = Some(link);
        if !self.is_machine {
            self.order(Order::Write(cluster.controller_files(self.name, &cluster.pki.kubernetes)?)).await?;
        }
        Ok(())
    }

    /// Gives a machine on which nothing runs the image of its present version. Its volumes and its address stay.
    pub(super) async fn change_image(&self, cluster: &Cluster) -> Result<()> {
        drop(self.guest.lock().take());
        cluster.sandbox.discard_guest(&self.name.to_string(), &[]).await?;
        self.start_guest(cluster).await
    }

    /// Lets `end` stop the container, without taking that for a loss.
    pub(super) async fn go_down(&self, cluster: &Cluster, end: impl Future<Output = Result<()>>) -> Result<()> {
        self.listener.going_down.store(true, Ordering::Relaxed);
        let (link, guest) = (self.link.lock().take(), self.guest.lock().take());
        match &guest {
            Some(_) if self.is_machine => cluster.sandbox.kill_guest(&self.name.to_string()).await?,
            Some(_) => cluster.sandbox.discard_guest(&self.name.to_string(), &[]).await?,
            None => {}
        }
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
        let is_for_guest = match &order {
            Order::Process(..) | Order::Write(_) | Order::Clock(..) => self.is_machine || self.guest.lock().is_some(),
            Order::Usage | Order::Adopt(..) | Order::Exec { place: Place::Node, .. } => self.is_machine,
            _ => false,
        };
        let reply = if is_for_guest { &self.guest } else { &self.link }.lock().as_ref().map(|link| link.order(order));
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

    pub(super) async fn set_clock(&self, component: Component, shift: Shift) -> Result<()> {
        let (key, order) = (format!("clock-{component}"), Order::Clock(component, shift));
        self.standing.lock().retain(|(own, _)| *own != key);
        // First, since a standing order that releases a process needs its dial.
        self.standing.lock().insert(0, (key, order.clone()));
        self.if_up(order).await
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

    pub async fn run_beside(&self, script: &str, arguments: &[&str]) -> Result<String> {
        self.output(shell_beside(script, arguments)).await?.success().with_context(|| self.name)
    }

    /// On a node that is down, it starts when the node boots.
    pub(super) async fn start(&self, component: Component, argv: Vec<String>) -> Result<()> {
        let component = self.listener.process_of(component);
        self.started.lock().insert(component, argv.clone());
        self.if_up(Order::Process(component, Wish::Start(argv))).await
    }

    pub(super) async fn stop(&self, component: Component, grace: Duration) -> Result<()> {
        let component = self.listener.process_of(component);
        self.listener.note_stopping(component);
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

    pub(super) async fn release(&self, kept: bool) {
        for link in [&self.guest, &self.link] {
            let link = link.lock().take();
            if let Some(link) = link.filter(|_| kept) {
                let _ = link.order(Order::Outlive).await;
            }
        }
    }
}
