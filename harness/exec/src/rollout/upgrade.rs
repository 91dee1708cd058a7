//! The `upgrade` step: its moves, one after the other.

use anyhow::{Result, anyhow};
use async_trait::async_trait;

use rollproof_cluster::cluster::Cluster;
use rollproof_core::component::Component;
use rollproof_core::history::{Goal, Phase, Stall};
use rollproof_core::node::{NodeName, Slot};
use rollproof_scenario::plan::{Layout, LocalVersions, Move, plan_rollout};
use rollproof_scenario::spec::{Configuration, OnFailure};
use rollproof_scenario::step::Upgrade;

use super::{Rollout, RolloutResult};
use crate::context::{ClusterContext, RolloutPerformer, StepContext};

/// rollproof performs the rollout itself, by the plan that validation has checked.
pub struct PlannedRollouts(pub LocalVersions);

#[async_trait(?Send)]
impl RolloutPerformer for PlannedRollouts {
    async fn upgrade(&self, ctx: &StepContext, upgrade: &Upgrade) -> Result<Option<Stall>> {
        roll_out(&ctx.on_cluster()?, upgrade, &self.0).await
    }
}

async fn roll_out(ctx: &ClusterContext, upgrade: &Upgrade, local: &LocalVersions) -> Result<Option<Stall>> {
    let (cluster, before) = (&ctx.cluster, layout_of(&ctx.cluster));
    let moves = moves_of(upgrade, cluster, local)?;
    let rollout = Rollout::new(ctx, upgrade.pace);
    let mut undo = Vec::new();
    let forward = async {
        for next in &moves {
            if let Some(successor) = next.successor {
                rollout.prepare_etcd(next).await?;
                rollout.replace(upgrade, next, successor).await?;
                continue;
            }
            // A node goes down only while every other control plane is healthy. The node itself need not be.
            rollout.others_healthy(&[next.node]).await?;
            // One that etcd will not take is tried all the same: `ignoreSkew` has asked for it.
            rollout.prepare_etcd(next).await?;
            rollout.reach(next.node, Phase::Preflight).await;
            undo.push((next.reversed(&cluster.builds.layout()), cluster.changes_of(next.node)));
            rollout.in_place(next, changes_after(upgrade, next, cluster), upgrade.drains_balancer()).await?;
        }
        rollout.conclude_etcd(&before).await
    };
    let stall = rollout.run_recorded(goals(cluster, &before, &moves)?, forward).await;
    if stall.is_some() && upgrade.on_failure == OnFailure::RollBack {
        // Without a preflight, since the cluster is known to be unhealthy.
        let (stalled, too) =
            (cluster.builds.layout(), |stall: Stall| anyhow!("the rollback stalled too: {}", stall.why));
        for (back, changes) in undo.into_iter().rev() {
            let back = rollout.as_far_as_etcd_allows(back).await.map_err(too)?;
            rollout.in_place(&back, changes, upgrade.drains_balancer()).await.map_err(too)?;
            rollout.reach(back.node, Phase::RolledBack).await;
        }
        rollout.conclude_etcd(&stalled).await.map_err(too)?;
    }
    Ok(stall)
}

/// With the flags that faults and a capture have added to the scenario's.
fn layout_of(cluster: &Cluster) -> Layout {
    let layout = cluster.builds.layout();
    Layout { compatibility: layout.builds.keys().map(|slot| (*slot, cluster.compatibility(*slot))).collect(), ..layout }
}

fn changes_after(upgrade: &Upgrade, next: &Move, cluster: &Cluster) -> Configuration {
    let mut changes = cluster.changes_of(next.node);
    changes.overlay(&upgrade.changes_of(next, cluster.spec.driver));
    changes
}

pub(super) fn moves_of(upgrade: &Upgrade, cluster: &Cluster, local: &LocalVersions) -> Result<Vec<Move>> {
    let planned = plan_rollout(&cluster.spec, &layout_of(cluster), &upgrade.request(cluster.spec.driver), local);
    planned.map_err(|problem| anyhow!(problem.message))
}

fn goals(cluster: &Cluster, before: &Layout, moves: &[Move]) -> Result<Vec<Goal>> {
    let mut after = before.clone();
    moves.iter().for_each(|next| next.apply(&mut after));
    let goal = |(slot, build): (&Slot, _)| {
        let is_moved = moves.iter().flat_map(Move::slots).any(|(moved, _)| moved == *slot);
        let version = cluster.expected_report(*slot, build, after.compatibility_of(*slot))?;
        Ok(Goal { slot: *slot, version: version.filter(|_| is_moved) })
    };
    let goals = after.builds.iter().map(goal).collect::<Result<Vec<_>>>()?;
    let with_kubelet = goals
        .iter()
        .filter(|goal| goal.slot.component == Component::Apiserver && cluster.spec.has_node_image(goal.slot.node));
    let kubelets: Vec<_> = with_kubelet
        .map(|goal| Goal {
            slot: Slot::new(goal.slot.node, Component::Kubelet),
            version: goal.version.clone().map(|it| it.binary.into()),
        })
        .collect();
    Ok([goals, kubelets].concat())
}

impl Rollout<'_> {
    /// Cluster API's order.
    async fn replace(&self, upgrade: &Upgrade, next: &Move, successor: NodeName) -> RolloutResult {
        let (leaving, is_member) = (next.node, next.node.runs(Component::Etcd));
        let arrive = async {
            self.preflight(successor).await?;
            self.configure(successor, changes_after(upgrade, next, self.cluster)).await?;
            self.join(successor, &next.builds, true).await?;
            if is_member { self.promote(successor).await } else { Ok(()) }
        };
        let leave = async {
            self.preflight(leaving).await?;
            if is_member {
                self.move_leadership(leaving).await?;
            }
            self.drain(leaving, upgrade.drains_balancer()).await?;
            if is_member {
                self.remove_member(leaving).await?;
            }
            self.power_off(leaving).await?;
            self.delete(leaving).await
        };
        if upgrade.surges() {
            arrive.await?;
            leave.await?;
        } else {
            leave.await?;
            arrive.await?;
        }
        self.update_add_ons(successor).await?;
        if is_member && upgrade.update_endpoints { self.update_endpoints().await } else { Ok(()) }
    }
}
