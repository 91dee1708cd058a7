//! A running cluster: its nodes, its credentials, and the driver that lays it out.

mod admin;
mod applied;
mod balancer;
mod certificates;
mod clocks;
mod connections;
mod controllers;
mod driver;
mod etcd;
mod health;
mod identity;
mod k3s;
mod kind;
mod kubeconfig;
mod link;
mod listener;
mod logs;
mod machine;
mod membership;
mod native;
mod node;
mod node_agent;
pub mod objects;
mod pki;
mod power;
mod roles;
mod shelves;
mod store;
mod tls_bootstrap;
mod vault;

use std::collections::{BTreeMap, BTreeSet};
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use tokio::sync::SetOnce;

use rollproof_agent::net::Server;
use rollproof_agent::protocol::{File, Order};
use rollproof_core::component::Component;
use rollproof_core::history::Event;
use rollproof_core::node::{NodeName, Slot};
use rollproof_core::value::Flags;
use rollproof_core::version::{Build, Version};
use rollproof_engine::docker::Sandbox;
use rollproof_scenario::plan::Layout;
use rollproof_scenario::spec::ClusterSpec;
use rollproof_scenario::validate::Needs;

use self::driver::Driver;
use crate::recorder::Recorder;

pub use admin::{Reach, ensure, is_ready, named};
pub use applied::Applied;
pub use balancer::{Balancer, Tweak};
pub use clocks::ClockChange;
pub use etcd::{DATA as ETCD_DATA, member_status};
pub use logs::{LogCursor, Logs};
pub use machine::Provisioner;
pub use node::{DISK, Node, shell, shell_beside};
pub use pki::{Authority, Pki, Subject};
pub use shelves::Shelves;
pub use store::{WatchStream, WatchWish};

pub const API_PORT: u16 = Component::API_PORT;

pub struct Cluster {
    pub spec: ClusterSpec,
    pub recorder: Recorder,
    pub logs: Arc<Logs>,
    pub pki: Pki,
    pub shelves: Shelves,
    pub store: store::Book,
    /// What has been applied, and should stay as it is.
    pub applied: Mutex<Vec<Applied>>,
    needs: Needs,
    sandbox: Arc<Sandbox>,
    driver: &'static dyn Driver,
    nodes: Mutex<BTreeMap<NodeName, Arc<Node>>>,
    forsaken: Mutex<Vec<Arc<Node>>>,
    /// Of the controllers' service accounts.
    tokens: Mutex<BTreeMap<NodeName, String>>,
    layout: Mutex<Layout>,
    /// Flags that faults lay over the scenario's, each under the fault's key.
    extra_flags: Mutex<Vec<(String, Slot, Flags)>>,
    /// The etcd members that an apiserver is given when it starts, with `etcdEndpoints: all`.
    voters: Mutex<BTreeSet<NodeName>>,
    /// The `--initial-cluster` of each member that joined a running cluster.
    joiners: Mutex<BTreeMap<NodeName, String>>,
    balancing: balancer::Shared,
    clock_changes: Mutex<Vec<ClockChange>>,
    vault_keys: vault::Keys,
    last_to_answer: Mutex<Option<NodeName>>,
    /// Set by the driver, partway through the boot, once the apiservers are ready.
    pub serves_api: SetOnce<()>,
    lost: Arc<SetOnce<String>>,
}

impl Cluster {
    /// `sandbox` must be open. Nothing starts until [`Self::boot`].
    pub fn new(
        spec: ClusterSpec,
        needs: Needs,
        sandbox: Arc<Sandbox>,
        shelves: Shelves,
        recorder: Recorder,
        logs: Logs,
    ) -> Result<Self> {
        let (pki, vault_keys) = (Pki::new(spec.certificates.lifetimes.of_authority())?, vault::Keys::new());
        [&pki.bootstrap_secret, &vault_keys.node_token].into_iter().for_each(|own| recorder.secrets().remember(own));
        Ok(Self {
            driver: driver::named(spec.driver)?,
            layout: Mutex::new(Layout::initial(&spec)),
            pki,
            logs: Arc::new(logs),
            store: store::Book::default(),
            applied: Mutex::default(),
            nodes: Mutex::default(),
            forsaken: Mutex::default(),
            tokens: Mutex::default(),
            extra_flags: Mutex::default(),
            voters: Mutex::new(spec.first_nodes().into_iter().filter(|node| node.runs(Component::Etcd)).collect()),
            joiners: Mutex::default(),
            balancing: balancer::Shared::new(&spec),
            clock_changes: Mutex::default(),
            vault_keys,
            last_to_answer: Mutex::default(),
            serves_api: SetOnce::new(),
            lost: Arc::default(),
            needs,
            spec,
            recorder,
            shelves,
            sandbox,
        })
    }

    /// Comes before [`Self::loss`], which listens only to a relay that is open.
    pub async fn connect(&self) -> Result<()> {
        if self.sandbox.is_adjacent() { Ok(()) } else { self.sandbox.relay_through(node::relay(self)).await }
    }

    pub async fn boot(&self) -> Result<()> {
        self.driver.boot(self).await
    }

    /// Adds a node of the first boot. That boot is bound by the processor, and a tenth quicker when its many threads do
    /// not preempt each other. The usual policy is back before anything is judged.
    async fn add_first_node(&self, name: NodeName) -> Result<()> {
        self.add_node(name).await?;
        self.set_policy(name, "--batch").await
    }

    async fn set_policy(&self, node: NodeName, policy: &str) -> Result<()> {
        // Twice, for a thread that was born in between. A process that has gone is no failure.
        let script = "for pid in /proc/[0-9]* /proc/[0-9]*; do chrt --all-tasks $1 --pid 0 ${pid#/proc/} || true; done";
        self.node(node)?.run(script, &[policy]).await.map(drop)
    }

    pub fn address(&self, node: NodeName) -> Ipv4Addr {
        self.sandbox.address(node::host_number(&self.spec, node))
    }

    /// The harness's own address on the cluster's network.
    pub fn observer_address(&self) -> Ipv4Addr {
        self.sandbox.address(if self.sandbox.is_relayed() { node::RELAY } else { 1 })
    }

    /// The node that has, had or would have the address in `url`.
    pub fn node_at(&self, url: &str) -> Option<NodeName> {
        let host = url.parse::<http::Uri>().ok()?.host()?.to_owned();
        let mut known = self.needs.nodes.iter().copied().chain(self.layout().named);
        known.find(|node| self.address(*node).to_string() == host || node.to_string() == host)
    }

    /// Where `node`, a control plane or the balancer, serves the Kubernetes API.
    pub fn api_address(&self, node: NodeName) -> SocketAddr {
        (self.address(node), API_PORT).into()
    }

    /// How the harness itself reaches a port of `node`.
    pub fn server(&self, node: NodeName, port: u16) -> Server {
        let address = (self.address(node), port).into();
        Server::reached_at(address, self.sandbox.way_to(address))
    }

    pub fn api(&self, node: NodeName) -> Server {
        self.server(node, API_PORT)
    }

    pub fn node(&self, name: NodeName) -> Result<Arc<Node>> {
        self.nodes.lock().get(&name).cloned().with_context(|| format!("there is no node {name}"))
    }

    /// `None` if it is down or gone, in which case there is nothing on it to undo.
    pub fn live_node(&self, name: NodeName) -> Option<Arc<Node>> {
        self.node(name).ok().filter(|node| node.is_up())
    }

    pub fn nodes(&self) -> Vec<NodeName> {
        self.nodes.lock().keys().copied().collect()
    }

    /// With the node agent, which takes no part in rollouts.
    pub fn slots_on(&self, node: NodeName) -> Vec<Slot> {
        let has_agent = self.needs.node_agents && node.runs(Component::Apiserver);
        let components = self.spec.processes_on(node).into_iter().chain(has_agent.then_some(Component::NodeAgent));
        components.map(|component| Slot::new(node, component)).collect()
    }

    pub fn slots(&self) -> Vec<Slot> {
        self.nodes().into_iter().flat_map(|node| self.slots_on(node)).collect()
    }

    /// The nodes that exist now and have `component`.
    pub fn nodes_with(&self, component: Component) -> Vec<NodeName> {
        self.nodes.lock().keys().copied().filter(|node| node.runs(component)).collect()
    }

    pub fn nodes_running(&self, component: Component) -> Vec<NodeName> {
        let nodes = self.nodes.lock();
        // On k3s one process stands for every component, even on a worker.
        let has_it = |node: NodeName| node.runs(component) || self.spec.processes_on(node).contains(&component);
        let running = nodes.values().filter(|node| has_it(node.name) && node.process(component).pid.is_some());
        running.map(|node| node.name).collect()
    }

    pub fn layout(&self) -> Layout {
        self.layout.lock().clone()
    }

    /// Chooses what `slot` runs from its next start on.
    pub fn install(&self, slot: Slot, build: Build) {
        self.layout.lock().install(slot, build);
    }

    pub fn version(&self, slot: Slot) -> Result<Version> {
        self.shelves.version(slot.component, &self.build(slot)?)
    }

    /// What `slot` must report once it runs `build`. A node image brings its own etcd.
    pub fn promised(&self, slot: Slot, build: &Build) -> Result<Option<Version>> {
        let is_images_choice = slot.component == Component::Etcd && self.spec.is_machine(slot.node);
        (!is_images_choice).then(|| self.shelves.version(slot.component, build)).transpose()
    }

    pub fn build(&self, slot: Slot) -> Result<Build> {
        let layout = self.layout.lock();
        // The kubelet of a control plane goes with its apiserver.
        let follows = (slot.component == Component::Kubelet).then_some(Slot::new(slot.node, Component::Apiserver));
        layout
            .builds
            .get(&slot)
            .or_else(|| layout.builds.get(&follows?))
            .cloned()
            .with_context(|| format!("no version is chosen for {slot}"))
    }

    /// Starts the node's container and gives it its files. Nothing runs yet but its node agent.
    pub async fn add_node(&self, name: NodeName) -> Result<()> {
        let node = Node::create(self, name).await?;
        node.order(Order::Write(self.files_from(name, &self.pki.kubernetes, &self.pki.etcd)?)).await?;
        self.nodes.lock().insert(name, node);
        self.recorder.record(Event::NodeAdded { node: name, address: self.address(name) });
        if let Some(provisioner) = self.provisioner_of(name) {
            self.pack_images(name).await?;
            provisioner.prepare(self, name).await.with_context(|| format!("cannot prepare {name}"))?;
        }
        for slot in self.slots_on(name).into_iter().filter(|slot| slot.component == Component::NodeAgent) {
            self.start(slot).await?;
        }
        Ok(())
    }

    /// Lays `flags` over the scenario's from the next start on. Without any, takes back those under `key`.
    pub fn set_extra_flags(&self, key: &str, slot: Slot, flags: Option<Flags>) {
        let mut extra = self.extra_flags.lock();
        extra.retain(|(own, owner, _)| own != key || *owner != slot);
        extra.extend(flags.map(|flags| (key.to_owned(), slot, flags)));
    }

    /// The files that `node` would get if `kubernetes` and `etcd` were the cluster's authorities.
    pub fn files_from(&self, node: NodeName, kubernetes: &Authority, etcd: &Authority) -> Result<Vec<File>> {
        self.driver.files(self, node, driver::Issuers { kubernetes, etcd })
    }

    pub async fn start(&self, slot: Slot) -> Result<()> {
        self.set_clock(slot).await?;
        if let Some(provisioner) = self.provisioner_of(slot.node) {
            provisioner.configure(self, slot).await?;
        }
        self.node(slot.node)?.start(slot.component, self.driver.command(self, slot)?).await
    }

    pub fn elects_leader(&self, slot: Slot) -> bool {
        self.driver.command(self, slot).is_ok_and(|argv| listener::elects(&argv))
    }

    /// SIGTERM, then SIGKILL after `grace`. It stays down until it is started.
    pub async fn stop(&self, slot: Slot, grace: Duration) -> Result<()> {
        let node = self.node(slot.node)?;
        node.stop(slot.component, grace).await
    }

    /// Completes if the run cannot go on, for a reason that says nothing about the cluster.
    pub async fn loss(&self) -> anyhow::Error {
        let cause = tokio::select! {
            cause = self.lost.wait() => cause.clone(),
            cause = self.sandbox.loss() => cause,
            cause = self.logs.failure.wait() => return anyhow::anyhow!("{cause}"),
        };
        anyhow::anyhow!("{cause}\n  help: check `docker info`, and that nothing else removes containers")
    }

    /// After a failure of the engine this never returns, and [`Self::loss`] does.
    pub async fn or_abandon(&self, result: Result<()>) {
        if let Err(error) = result {
            let _ = self.lost.set(rollproof_core::text::cause(&error));
            std::future::pending().await
        }
    }

    /// Stops listening to the nodes. If they are `kept`, they are told to run on alone.
    pub async fn release(&self, kept: bool) {
        let nodes: Vec<_> = self.nodes.lock().values().cloned().chain(self.forsaken.lock().clone()).collect();
        futures::future::join_all(nodes.iter().map(|node| node.release(kept))).await;
    }
}
