//! A running cluster: its nodes, its credentials, and the driver that lays it out.

mod admin;
mod balancer;
mod driver;
mod etcd;
mod health;
mod kubeconfig;
mod link;
mod logs;
mod native;
mod node;
mod pki;
mod shelves;

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

pub use admin::{ensure, named};
use anyhow::{Context, Result};
pub use balancer::Balancer;
use driver::Driver;
pub use etcd::member_status;
pub use logs::Logs;
pub use node::Node;
use parking_lot::Mutex;
pub use pki::Pki;
pub use shelves::Shelves;
use tokio::sync::SetOnce;

use crate::agent::protocol::Order;
use crate::component::Component;
use crate::engine::Sandbox;
use crate::history::{Event, Recorder};
use crate::node::{NodeName, Slot};
use crate::plan::Layout;
use crate::scenario::ClusterSpec;
use crate::version::{Build, Version};

pub const API_PORT: u16 = 6443;

pub struct Cluster {
    pub spec: ClusterSpec,
    pub recorder: Recorder,
    pub logs: Arc<Logs>,
    pub pki: Pki,
    pub shelves: Shelves,
    sandbox: Arc<Sandbox>,
    driver: &'static dyn Driver,
    nodes: Mutex<BTreeMap<NodeName, Arc<Node>>>,
    layout: Mutex<Layout>,
    /// Set by the driver, partway through the boot, once the apiservers are ready.
    pub serves_api: SetOnce<()>,
    /// The first node whose supervisor went silent unasked.
    lost: Arc<SetOnce<NodeName>>,
}

impl Cluster {
    /// `sandbox` must be open. Nothing starts until [`Self::boot`].
    pub fn new(
        spec: ClusterSpec,
        sandbox: Arc<Sandbox>,
        shelves: Shelves,
        recorder: Recorder,
        logs: Logs,
    ) -> Result<Self> {
        Ok(Self {
            driver: driver::named(spec.driver),
            layout: Mutex::new(Layout::initial(&spec)),
            pki: Pki::new()?,
            logs: Arc::new(logs),
            nodes: Mutex::default(),
            serves_api: SetOnce::new(),
            lost: Arc::default(),
            spec,
            recorder,
            shelves,
            sandbox,
        })
    }

    pub async fn boot(&self) -> Result<()> {
        self.driver.boot(self).await
    }

    pub fn address(&self, node: NodeName) -> Ipv4Addr {
        self.sandbox.address(node::host_number(node))
    }

    /// Where `node`, a control plane or the balancer, serves the Kubernetes API.
    pub fn api_address(&self, node: NodeName) -> SocketAddr {
        (self.address(node), API_PORT).into()
    }

    pub fn node(&self, name: NodeName) -> Result<Arc<Node>> {
        self.nodes.lock().get(&name).cloned().with_context(|| format!("there is no node {name}"))
    }

    /// The nodes that exist now and have `component`.
    pub fn nodes_with(&self, component: Component) -> Vec<NodeName> {
        self.nodes.lock().keys().copied().filter(|node| node.runs(component)).collect()
    }

    pub fn layout(&self) -> Layout {
        self.layout.lock().clone()
    }

    /// Chooses what `slot` runs from its next start on.
    pub fn install(&self, slot: Slot, build: Build) {
        self.layout.lock().0.insert(slot, build);
    }

    pub fn version(&self, slot: Slot) -> Result<Version> {
        Ok(self.shelves.find(slot.component, &self.build(slot)?)?.version.clone())
    }

    fn build(&self, slot: Slot) -> Result<Build> {
        self.layout.lock().0.get(&slot).cloned().with_context(|| format!("no version is chosen for {slot}"))
    }

    /// Starts the node's container and gives it its files. No component runs yet.
    async fn add_node(&self, name: NodeName) -> Result<()> {
        let node = Node::create(self, name).await?;
        node.order(Order::Write(self.driver.files(self, name)?)).await?;
        self.nodes.lock().insert(name, node);
        self.recorder.record(Event::NodeAdded { node: name, address: self.address(name) });
        Ok(())
    }

    pub async fn start(&self, slot: Slot) -> Result<()> {
        let argv = self.driver.command(self, slot)?;
        self.node(slot.node)?.order(Order::Start { component: slot.component, argv }).await.map(drop)
    }

    pub fn elects_leader(&self, slot: Slot) -> bool {
        self.driver.command(self, slot).is_ok_and(|argv| argv.iter().any(|argument| argument == "--leader-elect=true"))
    }

    /// SIGTERM, then SIGKILL after `grace`. It stays down until it is started.
    pub async fn stop(&self, slot: Slot, grace: Duration) -> Result<()> {
        let node = self.node(slot.node)?;
        self.recorder.record(Event::ProcessStopping { slot });
        node.order(Order::Stop { component: slot.component, grace }).await.map(drop)
    }

    /// Completes if a node ends without having been asked to: its container was removed, or the engine has gone.
    pub async fn loss(&self) -> anyhow::Error {
        let node = self.lost.wait().await;
        anyhow::anyhow!(
            "the container of {node} ended, or the engine did\n  help: check `docker info`, and that nothing else removes containers"
        )
    }

    /// Stops listening to the nodes. If they are `kept`, they are told to run on alone.
    pub async fn release(&self, kept: bool) {
        let nodes: Vec<_> = self.nodes.lock().values().cloned().collect();
        futures::future::join_all(nodes.iter().map(|node| node.release(kept))).await;
    }
}
