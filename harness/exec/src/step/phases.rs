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

use super::Act;
use crate::context::Cue;
use crate::rollout::{Progress, Rollout};

async fn conduct(cue: &Cue, pace: Pace, goals: Vec<Goal>, work: impl AsyncFnOnce(&Rollout) -> Progress) -> Result<()> {
    let rollout = Rollout::new(cue, pace);
    let stall = rollout.conduct(goals, work(&rollout)).await;
    cue.director.stuck.set(stall.is_some());
    cue.director.after_rollout(stall)
}

async fn conduct_on(on: &OnNode, cue: &Cue, work: impl AsyncFnOnce(&Rollout, NodeName) -> Progress) -> Result<()> {
    conduct_towards(on, cue, on.pace(), |_| Ok(Vec::new()), work).await
}

async fn conduct_towards(
    on: &OnNode,
    cue: &Cue,
    pace: Pace,
    goals: impl FnOnce(NodeName) -> Result<Vec<Goal>>,
    work: impl AsyncFnOnce(&Rollout, NodeName) -> Progress,
) -> Result<()> {
    if cue.director.stuck.get() {
        return Ok(());
    }
    let node = cue.node(&on.node).await?;
    conduct(cue, pace, goals(node)?, async |rollout| work(rollout, node).await).await
}

#[async_trait(?Send)]
impl Act for Preflight {
    async fn perform(&self, cue: &Cue) -> Result<()> {
        conduct_on(&self.0, cue, async |rollout, node| rollout.preflight(node, None).await).await
    }
}

#[async_trait(?Send)]
impl Act for MoveLeadership {
    async fn perform(&self, cue: &Cue) -> Result<()> {
        conduct_on(&self.0, cue, async |rollout, node| rollout.move_leadership(node).await).await
    }
}

#[async_trait(?Send)]
impl Act for RemoveMember {
    async fn perform(&self, cue: &Cue) -> Result<()> {
        conduct_on(&self.0, cue, async |rollout, node| rollout.remove_member(node).await).await
    }
}

#[async_trait(?Send)]
impl Act for DeleteNode {
    async fn perform(&self, cue: &Cue) -> Result<()> {
        conduct_on(&self.0, cue, async |rollout, node| rollout.delete(node).await).await
    }
}

#[async_trait(?Send)]
impl Act for Promote {
    async fn perform(&self, cue: &Cue) -> Result<()> {
        let goal = |slot| Ok(Goal { slot, version: cue.cluster.builds.promised(slot, &cue.cluster.builds.of(slot)?)? });
        let goals = |node: NodeName| node.slots().map(goal).collect();
        conduct_towards(&self.0, cue, self.0.pace(), goals, async |rollout, node| rollout.promote(node).await).await
    }
}

#[async_trait(?Send)]
impl Act for Drain {
    async fn perform(&self, cue: &Cue) -> Result<()> {
        conduct_on(&self.on, cue, async |rollout, node| rollout.drain(node, self.balancer).await).await
    }
}

#[async_trait(?Send)]
impl Act for Stop {
    async fn perform(&self, cue: &Cue) -> Result<()> {
        let pace = Pace { stop_timeout: self.stop_timeout, ..self.on.pace() };
        let named: Vec<_> = self.components.iter().map(|component| **component).collect();
        let stop = async |rollout: &Rollout, node: NodeName| {
            rollout.stop(node, if named.is_empty() { node.components() } else { &named }).await
        };
        conduct_towards(&self.on, cue, pace, |_| Ok(Vec::new()), stop).await
    }
}

#[async_trait(?Send)]
impl Act for Join {
    async fn perform(&self, cue: &Cue) -> Result<()> {
        if cue.director.stuck.get() {
            return Ok(());
        }
        let mut layout = cue.cluster.builds.layout();
        let node = self.newcomer.place(&mut layout, false)?;
        cue.acts_on(&[node]);
        let builds = layout.builds_on(node);
        let kubelet =
            builds.get(&Component::Kubelet).map(|build| cue.cluster.builds.shelves.version(Component::Kubelet, build));
        let slot = Slot::new(node, Component::Kubelet);
        let goal = kubelet.transpose()?.map(|version| Goal { slot, version: Some(version) });
        let pace = Pace { timeout: self.timeout, ..Pace::default() };
        if !self.wait && goal.is_some() {
            return conduct(cue, pace, Vec::new(), async |rollout| rollout.launch(node, &builds).await).await;
        }
        conduct(cue, pace, goal.into_iter().collect(), async |rollout| rollout.join(node, &builds, self.learner).await)
            .await
    }
}

#[async_trait(?Send)]
impl Act for UpdateEndpoints {
    async fn perform(&self, cue: &Cue) -> Result<()> {
        if cue.director.stuck.get() {
            return Ok(());
        }
        conduct(cue, self.0, Vec::new(), async |rollout| rollout.update_endpoints().await).await
    }
}

#[async_trait(?Send)]
impl Act for HandOver {
    async fn perform(&self, cue: &Cue) -> Result<()> {
        conduct(cue, self.0, Vec::new(), async |rollout| rollout.relieve_bootstrap().await).await
    }
}
