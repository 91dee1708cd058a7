//! What differs between kinds of cluster. Rollouts and observers are written once, above this.

use anyhow::{Context, Result, anyhow, bail};
use async_trait::async_trait;
use futures::future::try_join_all;

use rollproof_agent::protocol::File;
use rollproof_agent::wait::until;
use rollproof_core::component::Component;
use rollproof_core::node::{NodeName, Slot};
use rollproof_core::text::cause;
use rollproof_core::value::Flags;
use rollproof_scenario::driver::DriverName;

use super::{Authority, Cluster, Provisioner, etcd, k3s, kind, native};

/// Apiservers that boot together race to create the Service IP range, and the loser exits. That is one exit, not four.
const EXITS_THAT_FAIL_A_BOOT: usize = 4;

/// Who signs a node's certificates, and whom it trusts.
#[derive(Clone, Copy)]
pub struct Issuers<'a> {
    pub kubernetes: &'a Authority,
    pub etcd: &'a Authority,
}

#[async_trait]
pub trait Driver: Sync {
    /// Starts the first nodes, and returns when the cluster works.
    async fn boot(&self, cluster: &Cluster) -> Result<()>;

    /// The certificates and settings that a new node needs.
    fn files(&self, cluster: &Cluster, node: NodeName, issuers: Issuers) -> Result<Vec<File>>;

    fn command(&self, cluster: &Cluster, slot: Slot) -> Result<Vec<String>>;

    /// The files with the certificates that `slot` presents as a client, or trusts.
    fn certificate_files(&self, _: &Cluster, _: Slot) -> Vec<String> {
        Vec::new()
    }

    /// For a driver whose nodes run from node images.
    fn provisioner(&self) -> Option<&dyn Provisioner> {
        None
    }
}

pub fn named(name: DriverName) -> Result<&'static dyn Driver> {
    Ok(match name {
        DriverName::Native => &native::Native,
        DriverName::Etcd => &etcd::EtcdOnly,
        DriverName::Kind => &kind::Kind,
        DriverName::K3s => &k3s::K3s,
        DriverName::External => bail!("an external cluster has no nodes of ours"),
    })
}

impl Cluster {
    /// The installed binary of `slot`, with the scenario's flags laid over `flags`.
    pub(super) fn command_line(&self, slot: Slot, flags: Flags) -> Result<Vec<String>> {
        let program = self.shelves.program(slot.component, &self.build(slot)?)?;
        Ok([self.clock_launcher(slot), vec![program], self.arguments(slot, flags)].concat())
    }

    pub(super) fn arguments(&self, slot: Slot, flags: Flags) -> Vec<String> {
        self.flags_over(slot, flags).arguments()
    }

    pub(super) fn flags_over(&self, slot: Slot, mut flags: Flags) -> Flags {
        self.spec.flags_of(slot).for_each(|own| flags.overlay(own));
        flags.overlay(&self.flags_of_faults(slot));
        flags
    }

    pub(super) fn flags_of_faults(&self, slot: Slot) -> Flags {
        let mut flags = Flags::default();
        self.extra_flags.lock().iter().filter(|(_, owner, _)| *owner == slot).for_each(|(.., own)| flags.overlay(own));
        flags
    }

    /// Waits until the balancer sends to each apiserver that it should.
    pub(super) async fn boot_balancing(&self) -> Result<()> {
        let balancer = self.balancer();
        for node in self.nodes_with(Component::Apiserver).into_iter().filter(|node| balancer.is_meant_to_serve(*node)) {
            let serving = until(self.spec.start_timeout.0, || balancer.check_serving(node));
            serving.await.context("the cluster did not come up")?;
        }
        Ok(())
    }

    /// Starts `components` wherever they belong, and waits until all are ready.
    pub(super) async fn boot_all(&self, components: &[Component]) -> Result<()> {
        let slots = components
            .iter()
            .flat_map(|component| self.nodes_with(*component).into_iter().map(|node| Slot::new(node, *component)));
        try_join_all(slots.map(|slot| self.boot_one(slot))).await.map(drop)
    }

    pub(super) async fn boot_one(&self, slot: Slot) -> Result<()> {
        let node = self.node(slot.node)?;
        self.start(slot).await.context("the cluster did not come up")?;
        let (trouble, help) = tokio::select! {
            ready = self.wait_ready(slot, self.spec.start_timeout.0) => match ready {
                Ok(()) => return Ok(()),
                Err(error) => (cause(&error), "run `rollproof doctor`; on a slow machine, raise `cluster.startTimeout`"),
            },
            () = node.process_becomes(slot.component, |process| process.unasked_exits >= EXITS_THAT_FAIL_A_BOOT) => {
                (format!("{slot} keeps exiting"), "check the scenario's flags and versions for it")
            }
        };
        Err(anyhow!("the cluster did not come up: {trouble}\n{}  help: {help}", self.logs.tail(slot)))
    }
}
