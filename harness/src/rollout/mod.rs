//! Carries out an `upgrade` step.

mod in_place;

use anyhow::{Result, anyhow};
use futures::future::{join_all, try_join_all};

use crate::cluster::Cluster;
use crate::component::Component;
use crate::history::{Event, Goal, Phase, Stall};
use crate::node::{NodeName, Slot};
use crate::plan::{Layout, LocalVersions, Move, plan_rollout};
use crate::scenario::{OnFailure, Upgrade};
use crate::text::{cause, seconds};
use crate::wait::until;

type Progress = Result<(), Stall>;

struct Rollout<'a> {
    cluster: &'a Cluster,
    upgrade: &'a Upgrade,
}

/// A rollout that stalls is the cluster's failure, not the harness's, so a stall is a result and no error.
pub async fn upgrade(cluster: &Cluster, upgrade: &Upgrade, local: &LocalVersions) -> Result<Option<Stall>> {
    let before = cluster.layout();
    let moves = plan_rollout(&cluster.spec, &before, upgrade, local).map_err(|problem| anyhow!(problem.message))?;
    let goals = goals(cluster, &before, &moves)?;
    cluster.recorder.record(Event::RolloutBegan { goals: goals.clone() });
    let rollout = Rollout { cluster, upgrade };
    let mut undo = Vec::new();
    let forward = async {
        for next in &moves {
            rollout.preflight(next.node).await?;
            undo.push(next.reversed(&cluster.layout()));
            rollout.in_place(next).await?;
        }
        try_join_all(goals.iter().map(|goal| rollout.confirm(goal.slot))).await
    };
    let stall = forward.await.err();
    if stall.is_some() {
        join_all(goals.iter().map(|goal| rollout.record_health(goal.slot))).await;
    }
    cluster.recorder.record(Event::RolloutEnded { stall: stall.clone() });
    if stall.is_some() && upgrade.on_failure == OnFailure::RollBack {
        rollout.roll_back(&undo).await.map_err(|stall| anyhow!("the rollback stalled too: {}", stall.why))?;
    }
    Ok(stall)
}

fn goals(cluster: &Cluster, before: &Layout, moves: &[Move]) -> Result<Vec<Goal>> {
    let mut after = before.clone();
    moves.iter().for_each(|next| next.apply(&mut after));
    let goal = |(slot, build): (&Slot, _)| {
        let is_moved = moves.iter().flat_map(Move::slots).any(|(moved, _)| moved == *slot);
        let version = cluster.shelves.find(slot.component, build)?.version.clone();
        Ok(Goal { slot: *slot, version: is_moved.then_some(version) })
    };
    after.0.iter().map(goal).collect()
}

/// Blames a failure on the component whose log will say more.
fn blame(slot: Slot) -> impl Fn(anyhow::Error) -> Stall {
    move |error| Stall { slot: Some(slot), why: cause(&error) }
}

impl Rollout<'_> {
    async fn reach(&self, node: NodeName, phase: Phase) {
        self.cluster.recorder.record(Event::Phase { node, phase });
    }

    /// Keeps trying `attempt` for as long as one phase may take.
    async fn insist<F>(&self, slot: Slot, what: &str, attempt: impl FnMut() -> F) -> Progress
    where
        F: Future<Output = Result<()>>,
    {
        let limit = self.upgrade.timeout.0;
        let context = |error: anyhow::Error| error.context(format!("could not {what} in {}", seconds(limit)));
        until(limit, attempt).await.map_err(context).map_err(blame(slot))
    }

    async fn all_ready(&self, slots: impl IntoIterator<Item = Slot>) -> Progress {
        let ready =
            |slot| async move { self.cluster.wait_ready(slot, self.upgrade.timeout.0).await.map_err(blame(slot)) };
        try_join_all(slots.into_iter().map(ready)).await.map(drop)
    }

    async fn in_balancer(&self, node: NodeName) -> Progress {
        let balancer = self.cluster.balancer();
        let slot = Slot::new(NodeName::Balancer, Component::Haproxy);
        self.insist(slot, &format!("see {node} in service"), || balancer.check_serving(node)).await
    }

    /// A node goes down only while every other control plane is well. The node itself may be sick.
    async fn preflight(&self, node: NodeName) -> Progress {
        let others = |slot: &Slot| slot.node != node && slot.node.runs(Component::Etcd);
        let slots: Vec<_> = self.cluster.layout().0.into_keys().filter(others).collect();
        self.all_ready(slots.iter().copied()).await?;
        for slot in slots.iter().filter(|slot| slot.component == Component::Apiserver) {
            self.in_balancer(slot.node).await?;
        }
        self.reach(node, Phase::Preflight).await;
        Ok(())
    }

    /// What each component says of itself is the evidence that `upgrade-complete` judges.
    async fn record_health(&self, slot: Slot) -> Result<()> {
        let health = self.cluster.health(slot).await;
        let verdict = health.not_ready.clone().map_or(Ok(()), |why| Err(anyhow!(why)));
        self.cluster.recorder.record(Event::Health(Box::new(health)));
        verdict
    }

    async fn confirm(&self, slot: Slot) -> Progress {
        self.insist(slot, &format!("see {slot} ready"), || self.record_health(slot)).await
    }

    /// Without a preflight, since the cluster is known to be unwell.
    async fn roll_back(&self, undo: &[Move]) -> Progress {
        for back in undo.iter().rev() {
            self.in_place(back).await?;
            self.reach(back.node, Phase::RolledBack).await;
        }
        Ok(())
    }
}
