//! Carries out rollouts: a whole `upgrade` step, or one phase of it.

mod downgrade;
mod in_place;
mod node_image;
mod phases;
mod provider;
mod upgrade;

use std::time::Duration;

use anyhow::{Result, anyhow};
use futures::future::{join_all, try_join_all};

use rollproof_agent::wait::until;
use rollproof_cluster::cluster::{Cluster, Provisioner};
use rollproof_core::component::Component;
use rollproof_core::history::{Event, Goal, Phase, Stall};
use rollproof_core::node::{NodeName, Slot};
use rollproof_core::text::{cause, seconds};
use rollproof_scenario::spec::{EtcdEndpoints, Pace};

use crate::context::ClusterContext;

pub use provider::ProviderRollouts;
pub use upgrade::PlannedRollouts;

/// A rollout that stalls is the cluster's failure, not the harness's, so a stall is a result and no error.
pub type RolloutResult = Result<(), Stall>;

const GRACE: Duration = Duration::from_secs(15);
const HAPROXY: Slot = Slot { node: NodeName::Balancer, component: Component::Haproxy };

/// Each group needs those before it, so they start in this order and stop in the reverse.
const TIERS: [&[Component]; 5] = [
    &[Component::Etcd],
    &[Component::Apiserver],
    &Component::ELECTING,
    &[Component::Containerd],
    &[Component::Kubelet],
];

pub struct Rollout<'a> {
    ctx: &'a ClusterContext,
    cluster: &'a Cluster,
    pace: Pace,
}

/// Blames a failure on the component whose log will say more.
fn blame(slot: Slot) -> impl Fn(anyhow::Error) -> Stall {
    move |error| Stall { slot: Some(slot), why: cause(&error) }
}

/// Those of `components` that `node` has, in tiers.
fn tiers(node: NodeName, components: &[Component]) -> Vec<Vec<Slot>> {
    let of_tier = |tier: &&[Component]| {
        node.slots().filter(|slot| tier.contains(&slot.component) && components.contains(&slot.component)).collect()
    };
    TIERS.iter().map(of_tier).filter(|slots: &Vec<_>| !slots.is_empty()).collect()
}

impl<'a> Rollout<'a> {
    pub fn new(ctx: &'a ClusterContext, pace: Pace) -> Self {
        Self { ctx, cluster: &ctx.cluster, pace }
    }

    /// Does `work` as one rollout of the history, and then asks each of `goals` how it is.
    pub async fn run_recorded(&self, goals: Vec<Goal>, work: impl Future<Output = RolloutResult>) -> Option<Stall> {
        self.run_recorded_with(|| goals, work).await
    }

    /// For a rollout whose nodes are known only when it has ended.
    async fn run_recorded_with(
        &self,
        goals: impl FnOnce() -> Vec<Goal>,
        work: impl Future<Output = RolloutResult>,
    ) -> Option<Stall> {
        let step = self.ctx.path.clone();
        self.cluster.recorder.record(Event::RolloutBegan { step: step.clone() });
        let (done, goals) = (work.await, goals());
        let whole = async {
            done?;
            try_join_all(goals.iter().map(|goal| self.confirm(goal.slot))).await
        };
        let stall = whole.await.err();
        if let Some(stall) = &stall {
            stall.slot.into_iter().for_each(|slot| self.cluster.record_last_lines(slot));
            join_all(goals.iter().map(|goal| self.record_health(goal.slot))).await;
        }
        self.cluster.recorder.record(Event::RolloutEnded { step, goals, stall: stall.clone() });
        stall
    }

    /// The faults that are tied to this phase are injected before it returns.
    async fn reach(&self, node: NodeName, phase: Phase) {
        self.cluster.recorder.record(Event::Phase { node, phase });
        self.ctx.runner.phases.announce(node, phase).await;
    }

    /// Keeps trying `attempt` for as long as one phase may take.
    async fn retry<F>(&self, slot: Slot, what: &str, attempt: impl FnMut() -> F) -> RolloutResult
    where
        F: Future<Output = Result<()>>,
    {
        let limit = self.pace.timeout.0;
        let context = |error: anyhow::Error| error.context(format!("could not {what} in {}", seconds(limit)));
        until(limit, attempt).await.map_err(context).map_err(blame(slot))
    }

    async fn all_ready(&self, slots: impl IntoIterator<Item = Slot>) -> RolloutResult {
        let ready = |slot| async move { self.cluster.wait_ready(slot, self.pace.timeout.0).await.map_err(blame(slot)) };
        try_join_all(slots.into_iter().map(ready)).await.map(drop)
    }

    async fn in_balancer(&self, node: NodeName) -> RolloutResult {
        let balancer = &self.cluster.balancer;
        self.retry(HAPROXY, &format!("see {node} in service"), || balancer.check_serving(node)).await
    }

    async fn put_in_service(&self, node: NodeName) -> RolloutResult {
        let balancer = &self.cluster.balancer;
        self.retry(HAPROXY, &format!("put {node} in service"), || balancer.serve(node)).await?;
        self.in_balancer(node).await
    }

    /// Waits until every control plane is healthy, `except` these.
    async fn others_healthy(&self, except: &[NodeName]) -> RolloutResult {
        let mut others = self.cluster.nodes.with(Component::Etcd);
        others.retain(|node| !except.contains(node));
        self.all_ready(others.iter().flat_map(|node| node.slots())).await?;
        for node in others.into_iter().filter(|node| node.runs(Component::Apiserver)) {
            self.in_balancer(node).await?;
        }
        Ok(())
    }

    async fn start_tiers(&self, node: NodeName, components: &[Component]) -> RolloutResult {
        for (index, tier) in tiers(node, components).into_iter().enumerate() {
            for slot in &tier {
                self.cluster.start(*slot).await.map_err(blame(*slot))?;
            }
            if index == 0 {
                self.reach(node, Phase::Started).await;
            }
            self.all_ready(tier).await?;
        }
        if components.contains(&Component::Apiserver) && node.runs(Component::Apiserver) {
            self.put_in_service(node).await?;
        }
        if self.pace.wait_for_probes && node.runs(Component::Apiserver) {
            let agent = Slot::new(node, Component::NodeAgent);
            self.retry(agent, &format!("see the probes of {node} pass"), || self.cluster.check_probes(node)).await?;
        }
        Ok(())
    }

    async fn stop_tier(&self, tier: &[Slot]) -> RolloutResult {
        let stop = |slot: Slot| async move { self.cluster.stop(slot, self.grace(slot)).await.map_err(blame(slot)) };
        try_join_all(tier.iter().copied().map(stop)).await.map(drop)
    }

    /// An apiserver writes to etcd before it lets its clients go. One that has lost its only member would keep them,
    /// and fail them, for all of its grace.
    fn grace(&self, slot: Slot) -> Duration {
        let is_orphan = (slot.component == Component::Apiserver
            || (self.cluster.provisioner_of(slot.node).is_some_and(Provisioner::is_one_process)
                && slot.node.runs(Component::Etcd)))
            && self.cluster.spec.etcd_endpoints == EtcdEndpoints::Local
            && slot.node != NodeName::Bootstrap
            && !self.cluster.etcd.voters().contains(&slot.node);
        self.pace.stop_timeout.map_or(if is_orphan { Duration::ZERO } else { GRACE }, |grace| grace.0)
    }

    /// What each component says of itself is the evidence that `upgrade-complete` judges.
    async fn record_health(&self, slot: Slot) -> Result<()> {
        let health = self.cluster.health(slot).await;
        let verdict = health.not_ready.clone().map_or(Ok(()), |why| Err(anyhow!(why)));
        self.cluster.recorder.record(Event::Health(Box::new(health)));
        verdict
    }

    async fn confirm(&self, slot: Slot) -> RolloutResult {
        self.retry(slot, &format!("see {slot} ready"), || self.record_health(slot)).await
    }
}
