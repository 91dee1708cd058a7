//! The phases of a replacement, each as a step. Each counts as a small rollout of its own.

use anyhow::Result;
use async_trait::async_trait;

use rollproof_core::component::Component;
use rollproof_core::history::Goal;
use rollproof_core::node::{NodeName, Slot};
use rollproof_scenario::spec::Pace;
use rollproof_scenario::step::phases::{
    DeleteNode, Drain, HandOver, Join, MoveLeadership, OnNode, Preflight, Promote, RemoveMember, Stop, UpdateEndpoints,
};

use super::PerformOnCluster;
use crate::context::ClusterContext;
use crate::rollout::{Rollout, RolloutResult};

async fn run_recorded(
    ctx: &ClusterContext,
    pace: Pace,
    goals: Vec<Goal>,
    work: impl AsyncFnOnce(&Rollout) -> RolloutResult,
) -> Result<()> {
    let rollout = Rollout::new(ctx, pace);
    let stall = rollout.run_recorded(goals, work(&rollout)).await;
    ctx.runner.stalled.set(stall.is_some());
    ctx.runner.after_rollout(stall)
}

async fn run_on_node(
    on: &OnNode,
    ctx: &ClusterContext,
    work: impl AsyncFnOnce(&Rollout, NodeName) -> RolloutResult,
) -> Result<()> {
    run_with_goals(on, ctx, on.pace(), |_| Ok(Vec::new()), work).await
}

async fn run_with_goals(
    on: &OnNode,
    ctx: &ClusterContext,
    pace: Pace,
    goals: impl FnOnce(NodeName) -> Result<Vec<Goal>>,
    work: impl AsyncFnOnce(&Rollout, NodeName) -> RolloutResult,
) -> Result<()> {
    if ctx.runner.stalled.get() {
        return Ok(());
    }
    let node = ctx.node(&on.node).await?;
    run_recorded(ctx, pace, goals(node)?, async |rollout| work(rollout, node).await).await
}

#[async_trait(?Send)]
impl PerformOnCluster for Preflight {
    async fn perform(&self, ctx: &ClusterContext) -> Result<()> {
        run_on_node(&self.0, ctx, async |rollout, node| rollout.preflight(node).await).await
    }
}

#[async_trait(?Send)]
impl PerformOnCluster for MoveLeadership {
    async fn perform(&self, ctx: &ClusterContext) -> Result<()> {
        run_on_node(&self.0, ctx, async |rollout, node| rollout.move_leadership(node).await).await
    }
}

#[async_trait(?Send)]
impl PerformOnCluster for RemoveMember {
    async fn perform(&self, ctx: &ClusterContext) -> Result<()> {
        run_on_node(&self.0, ctx, async |rollout, node| rollout.remove_member(node).await).await
    }
}

#[async_trait(?Send)]
impl PerformOnCluster for DeleteNode {
    async fn perform(&self, ctx: &ClusterContext) -> Result<()> {
        run_on_node(&self.0, ctx, async |rollout, node| rollout.delete(node).await).await
    }
}

#[async_trait(?Send)]
impl PerformOnCluster for Promote {
    async fn perform(&self, ctx: &ClusterContext) -> Result<()> {
        let goal = |slot| {
            Ok(Goal {
                slot,
                version: ctx.cluster.expected_report(
                    slot,
                    &ctx.cluster.builds.of(slot)?,
                    ctx.cluster.compatibility(slot),
                )?,
            })
        };
        let goals = |node: NodeName| node.slots().map(goal).collect();
        run_with_goals(&self.0, ctx, self.0.pace(), goals, async |rollout, node| rollout.promote(node).await).await
    }
}

#[async_trait(?Send)]
impl PerformOnCluster for Drain {
    async fn perform(&self, ctx: &ClusterContext) -> Result<()> {
        run_on_node(&self.on, ctx, async |rollout, node| rollout.drain(node, self.balancer).await).await
    }
}

#[async_trait(?Send)]
impl PerformOnCluster for Stop {
    async fn perform(&self, ctx: &ClusterContext) -> Result<()> {
        let pace = Pace { stop_timeout: self.stop_timeout, ..self.on.pace() };
        let named: Vec<_> = self.components.iter().map(|component| **component).collect();
        let stop = async |rollout: &Rollout, node: NodeName| {
            rollout.stop(node, if named.is_empty() { node.components() } else { &named }).await
        };
        run_with_goals(&self.on, ctx, pace, |_| Ok(Vec::new()), stop).await
    }
}

#[async_trait(?Send)]
impl PerformOnCluster for Join {
    async fn perform(&self, ctx: &ClusterContext) -> Result<()> {
        if ctx.runner.stalled.get() {
            return Ok(());
        }
        let mut layout = ctx.cluster.builds.layout();
        let node = self.new_node.place(&mut layout, false)?;
        ctx.acts_on(&[node]);
        let builds = layout.builds_on(node);
        let kubelet =
            builds.get(&Component::Kubelet).map(|build| ctx.cluster.builds.binaries.version(Component::Kubelet, build));
        let slot = Slot::new(node, Component::Kubelet);
        let goal = kubelet.transpose()?.map(|version| Goal { slot, version: Some(version.into()) });
        let pace = Pace { timeout: self.timeout, ..Pace::default() };
        if !self.wait && goal.is_some() {
            return run_recorded(ctx, pace, Vec::new(), async |rollout| rollout.launch(node, &builds).await).await;
        }
        run_recorded(ctx, pace, goal.into_iter().collect(), async |rollout| {
            rollout.join(node, &builds, self.learner).await
        })
        .await
    }
}

#[async_trait(?Send)]
impl PerformOnCluster for UpdateEndpoints {
    async fn perform(&self, ctx: &ClusterContext) -> Result<()> {
        if ctx.runner.stalled.get() {
            return Ok(());
        }
        run_recorded(ctx, self.0, Vec::new(), async |rollout| rollout.update_endpoints().await).await
    }
}

#[async_trait(?Send)]
impl PerformOnCluster for HandOver {
    async fn perform(&self, ctx: &ClusterContext) -> Result<()> {
        run_recorded(ctx, self.0, Vec::new(), async |rollout| rollout.hand_over_from_bootstrap().await).await
    }
}
