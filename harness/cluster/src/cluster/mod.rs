//! A running cluster: its parts, and the work that takes several of them.

mod boot;
mod certificates;
mod configuration;
mod containers;
mod controllers;
mod copy;
mod driver;
mod health;
mod lifecycle;
mod management;
mod manifests;
mod node_agent;
mod node_image;
mod processes;
mod roles;
mod rotation;
mod virtual_ip;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;
use tokio::sync::SetOnce;

use rollproof_agent::protocol::File;
use rollproof_capture::inventory::Inventory;
use rollproof_core::component::Component;
use rollproof_core::history::{Event, Moment, Wiring};
use rollproof_core::node::{NodeName, Slot};
use rollproof_core::text::cause;
use rollproof_core::value::Flags;
use rollproof_core::version::Build;
use rollproof_engine::docker::Sandbox;
use rollproof_scenario::spec::{
    ClusterSpec, Configuration, ControllersVia, EtcdEndpoints, HealthCheck, VirtualIpTrack,
};
use rollproof_scenario::step::rotate::RotationStage;
use rollproof_scenario::validate::Needs;

use crate::api::AdminApi;
use crate::balancer::Balancer;
use crate::binaries::Binaries;
use crate::builds::Builds;
use crate::clocks::Clocks;
use crate::etcd::Etcd;
use crate::logs::Logs;
use crate::management::Management;
use crate::network::Network;
use crate::node::Nodes;
use crate::pki::{Authority, Pki};
use crate::recorder::Recorder;
use crate::vault::Vault;

pub(crate) use certificates::SELF_SIGNED;
pub(crate) use containers::{ISOLATE, WITHOUT_FIREWALL, relay_like};
pub use copy::COPY_USER;
pub use driver::{Driver, Issuers, NodeKind};
pub(crate) use health::https_port;
pub use node_image::Provisioner;
#[cfg(test)]
pub(crate) use node_image::entry;
pub(crate) use node_image::{BASE_DISK, MAKE_IMAGE, PREPARE};
pub use rotation::Rotated;

/// Each public part works without the whole, so a user can take just the one that it needs.
pub struct Cluster {
    pub spec: Arc<ClusterSpec>,
    pub recorder: Recorder,
    pub logs: Arc<Logs>,
    pub pki: Arc<Pki>,
    pub network: Arc<Network>,
    pub nodes: Arc<Nodes>,
    pub builds: Arc<Builds>,
    pub admin: AdminApi,
    pub etcd: Arc<Etcd>,
    pub balancer: Balancer,
    pub clocks: Clocks,
    pub vault: Arc<Vault>,
    management: Option<Management>,
    /// Set by the driver, partway through the boot, once the apiservers are ready.
    pub serves_api: SetOnce<()>,
    /// When the last inspection began that found every workload with all its pods.
    pub workloads_settled: Mutex<Option<Moment>>,
    /// What a capture held, until the observers take it.
    pub copied: Mutex<Option<Inventory>>,
    pub needs: Needs,
    sandbox: Arc<Sandbox>,
    driver: &'static dyn Driver,
    /// Of the controllers' service accounts.
    tokens: Mutex<BTreeMap<NodeName, String>>,
    /// What upgrades have laid over the scenario's settings. A deleted node's stays, for its successor.
    changes: Mutex<BTreeMap<NodeName, Configuration>>,
    /// Those settings of a capture's source with which each build starts.
    copied_flags: Mutex<BTreeMap<(Component, Build), Flags>>,
    rotations: Mutex<BTreeMap<(Rotated, NodeName), RotationStage>>,
    /// Flags that faults lay over the scenario's, each under the fault's key.
    extra_flags: Mutex<Vec<(String, Slot, Flags)>>,
    lost: Arc<SetOnce<String>>,
}

impl Cluster {
    /// `sandbox` must be open. Nothing starts until [`Self::boot`].
    pub fn new(
        driver: &'static dyn Driver,
        spec: ClusterSpec,
        needs: Needs,
        sandbox: Arc<Sandbox>,
        binaries: Binaries,
        recorder: Recorder,
        logs: Logs,
    ) -> Result<Self> {
        let (spec, secrets) = (Arc::new(spec), recorder.secrets().clone());
        let pki = Arc::new(Pki::new(spec.certificates.lifetimes.of_authority())?);
        let keys = [&pki.kubernetes.pair, &pki.etcd.pair, &pki.next_kubernetes.pair, &pki.front_proxy.pair, &pki.admin]
            .map(|pair| &pair.key);
        keys.into_iter()
            .chain([&pki.token_key.serialize_pem(), &pki.next_token_key.serialize_pem(), &pki.bootstrap_secret])
            .for_each(|key| secrets.remember(key));
        let network = Arc::new(Network::new(&spec, sandbox.clone()));
        let nodes = Arc::new(Nodes::new(spec.clone(), needs.node_agents));
        let agent = binaries.images().agent_command.clone();
        let management = Management::new(&spec, &network, binaries.providers.clone())?;
        let builds = Arc::new(Builds::new(spec.clone(), binaries));
        let etcd = Etcd::new(
            nodes.clone(),
            network.clone(),
            pki.clone(),
            builds.clone(),
            recorder.clone(),
            needs.nodes.clone(),
        );
        Ok(Self {
            admin: AdminApi::new(
                spec.clone(),
                nodes.clone(),
                network.clone(),
                pki.clone(),
                recorder.clone(),
                needs.clocks || needs.speed.is_some(),
            ),
            etcd: Arc::new(etcd),
            balancer: Balancer::new(&spec, nodes.clone(), network.clone()),
            clocks: Clocks::new(spec.clone(), nodes.clone(), recorder.clone(), agent, &needs),
            vault: Arc::new(Vault::new(&spec, nodes.clone(), network.clone(), pki.clone(), secrets)),
            logs: Arc::new(logs),
            serves_api: SetOnce::new(),
            workloads_settled: Mutex::default(),
            copied: Mutex::default(),
            copied_flags: Mutex::default(),
            tokens: Mutex::default(),
            changes: Mutex::default(),
            rotations: Mutex::default(),
            extra_flags: Mutex::default(),
            lost: Arc::default(),
            spec,
            recorder,
            pki,
            network,
            nodes,
            builds,
            management,
            needs,
            sandbox,
            driver,
        })
    }

    /// Comes before [`Self::aborted`], which listens only to a relay that is open.
    pub async fn connect(&self) -> Result<()> {
        self.sandbox.connect(relay_like(self.container(NodeName::Balancer), self.builds.images())).await
    }

    pub async fn boot(&self) -> Result<()> {
        self.recorder.record(Event::Wiring(Wiring {
            apiservers_use_all_members: self.spec.etcd_endpoints == EtcdEndpoints::All,
            controllers_use_balancer: self.spec.controllers_via == ControllersVia::Balancer,
            balancer_checks_readyz: self.spec.balancer.check == HealthCheck::Readyz,
            has_unchecked_virtual_ip: self.spec.virtual_ip.is_some_and(|it| it.track == VirtualIpTrack::Nothing),
        }));
        self.driver.boot(self).await
    }

    /// What the driver does beside the boot and the steps. It must be polled for as long as they go on.
    pub async fn serve(&self) -> Infallible {
        self.driver.serve(self).await
    }

    fn kind_of(&self, node: NodeName) -> &'static dyn NodeKind {
        self.spec.management_node(node).map_or_else(|| self.driver.kind_of(node), |_| &management::Node)
    }

    /// With the authorities that it has now.
    fn files_of(&self, node: NodeName) -> Result<Vec<File>> {
        self.files_from(node, &self.authority_of(node), &self.pki.etcd)
    }

    /// The files that `node` would get if `kubernetes` and `etcd` were the cluster's authorities.
    pub fn files_from(&self, node: NodeName, kubernetes: &Authority, etcd: &Authority) -> Result<Vec<File>> {
        self.kind_of(node).files(self, node, Issuers { kubernetes, etcd })
    }

    /// With `None`, it has the limit of every node.
    pub async fn limit_memory(&self, node: NodeName, mib: Option<u32>) -> Result<()> {
        self.sandbox.limit_memory(&node.to_string(), mib).await
    }

    /// Completes if the run cannot go on, for a reason that says nothing about the cluster.
    pub async fn aborted(&self) -> anyhow::Error {
        let cause = tokio::select! {
            cause = self.lost.wait() => cause.clone(),
            cause = self.sandbox.relay_failure() => cause,
            cause = self.logs.failure.wait() => return anyhow::anyhow!("{cause}"),
        };
        anyhow::anyhow!("{cause}\n  help: check `docker info`, and that nothing else removes containers")
    }

    /// An error is the engine's failure and ends the run: this then never returns, and [`Self::aborted`] does.
    pub async fn or_abort_run(&self, result: Result<()>) {
        if let Err(error) = result {
            let _ = self.lost.set(cause(&error));
            std::future::pending().await
        }
    }
}
