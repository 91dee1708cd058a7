//! Starts components for the first time, and says why a cluster did not come up.

use anyhow::{Context, Result, anyhow};
use futures::future::try_join_all;

use rollproof_agent::wait::until;
use rollproof_core::component::Component;
use rollproof_core::node::Slot;
use rollproof_core::text::cause;

use super::Cluster;

/// Apiservers that boot together race to create the Service IP range, and the loser exits. That is one exit, not four.
const EXITS_THAT_FAIL_A_BOOT: usize = 4;

impl Cluster {
    /// Waits until the balancer sends to each apiserver that it should.
    pub(crate) async fn boot_balancing(&self) -> Result<()> {
        let balancer = &self.balancer;
        for node in self.nodes.with(Component::Apiserver).into_iter().filter(|node| balancer.is_meant_to_serve(*node)) {
            let serving = until(self.spec.start_timeout.0, || balancer.check_serving(node));
            serving.await.context("the cluster did not come up")?;
        }
        Ok(())
    }

    /// Starts `components` wherever they belong, and waits until all are ready.
    pub(crate) async fn boot_all(&self, components: &[Component]) -> Result<()> {
        let slots = components
            .iter()
            .flat_map(|component| self.nodes.with(*component).into_iter().map(|node| Slot::new(node, *component)));
        try_join_all(slots.map(|slot| self.boot_one(slot))).await.map(drop)
    }

    pub(crate) async fn boot_one(&self, slot: Slot) -> Result<()> {
        let node = self.nodes.get(slot.node)?;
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
