//! The phases of a replacement, each as a step. Each counts as a small rollout of its own.

use anyhow::Result;
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Act, Cue, Newcomer};
use crate::component::Component;
use crate::history::Goal;
use crate::node::{NodeName, Slot};
use crate::plan::Walk;
use crate::rollout::{Progress, Rollout};
use crate::scenario::Pace;
use crate::value::{Period, Target};
use crate::yaml::At;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename = "<short>", rename_all = "camelCase", deny_unknown_fields)]
#[schemars(rename = "OnNode", extend("x-short" = true))]
struct OnNode {
    node: At<Target>,
    #[serde(default = "usual_timeout", deserialize_with = "Period::positive")]
    timeout: Period,
}

fn usual_timeout() -> Period {
    Pace::default().timeout
}

fn refuse_probes(pace: Pace, walk: &mut Walk) {
    if pace.wait_for_probes {
        walk.refuse(walk.here, "this step starts nothing that is probed", "remove `waitForProbes`");
    }
}

async fn conduct(cue: &Cue, pace: Pace, goals: Vec<Goal>, work: impl AsyncFnOnce(&Rollout) -> Progress) -> Result<()> {
    let rollout = Rollout::new(cue, pace);
    let stall = rollout.conduct(goals, work(&rollout)).await;
    cue.director.stuck.set(stall.is_some());
    cue.director.after_rollout(stall)
}

impl OnNode {
    fn review(&self, walk: &mut Walk, needed: Option<Component>) {
        walk.rollouts += 1;
        walk.one_target(&self.node);
        needed.into_iter().for_each(|component| walk.runs(std::slice::from_ref(&self.node), component, self.node.at));
        let aside = walk.scenario.cluster.side_nodes().find(|node| self.node.name() == Some(*node));
        if let Some(node) = aside.filter(|_| needed.is_none()) {
            walk.refuse(self.node.at, format!("{node} takes no part in a rollout"), "name a control plane or a worker");
        }
    }

    fn pace(&self) -> Pace {
        Pace { timeout: self.timeout, ..Pace::default() }
    }

    async fn conduct(&self, cue: &Cue, work: impl AsyncFnOnce(&Rollout, NodeName) -> Progress) -> Result<()> {
        self.conduct_towards(cue, self.pace(), |_| Ok(Vec::new()), work).await
    }

    async fn conduct_towards(
        &self,
        cue: &Cue,
        pace: Pace,
        goals: impl FnOnce(NodeName) -> Result<Vec<Goal>>,
        work: impl AsyncFnOnce(&Rollout, NodeName) -> Progress,
    ) -> Result<()> {
        if cue.director.stuck.get() {
            return Ok(());
        }
        let node = cue.node(&self.node).await?;
        conduct(cue, pace, goals(node)?, async |rollout| work(rollout, node).await).await
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Preflight(OnNode);

#[async_trait(?Send)]
impl Act for Preflight {
    fn review(&self, walk: &mut Walk) {
        self.0.review(walk, None);
    }

    async fn perform(&self, cue: &Cue) -> Result<()> {
        self.0.conduct(cue, async |rollout, node| rollout.preflight(node, None).await).await
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MoveLeadership(OnNode);

#[async_trait(?Send)]
impl Act for MoveLeadership {
    fn review(&self, walk: &mut Walk) {
        self.0.review(walk, Some(Component::Etcd));
    }

    async fn perform(&self, cue: &Cue) -> Result<()> {
        self.0.conduct(cue, async |rollout, node| rollout.move_leadership(node).await).await
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RemoveMember(OnNode);

#[async_trait(?Send)]
impl Act for RemoveMember {
    fn review(&self, walk: &mut Walk) {
        self.0.review(walk, Some(Component::Etcd));
    }

    async fn perform(&self, cue: &Cue) -> Result<()> {
        self.0.conduct(cue, async |rollout, node| rollout.remove_member(node).await).await
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DeleteNode(OnNode);

#[async_trait(?Send)]
impl Act for DeleteNode {
    fn review(&self, walk: &mut Walk) {
        self.0.review(walk, None);
        match self.0.node.name() {
            Some(node) => walk.layout.remove(node),
            None => walk.loose = true,
        }
    }

    async fn perform(&self, cue: &Cue) -> Result<()> {
        self.0.conduct(cue, async |rollout, node| rollout.delete(node).await).await
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Promote(OnNode);

#[async_trait(?Send)]
impl Act for Promote {
    fn review(&self, walk: &mut Walk) {
        self.0.review(walk, Some(Component::Etcd));
    }

    async fn perform(&self, cue: &Cue) -> Result<()> {
        let goal = |slot| Ok(Goal { slot, version: cue.cluster.promised(slot, &cue.cluster.build(slot)?)? });
        let goals = |node: NodeName| node.slots().map(goal).collect();
        self.0.conduct_towards(cue, self.0.pace(), goals, async |rollout, node| rollout.promote(node).await).await
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Drain {
    #[serde(rename = "<rest>")]
    on: OnNode,
    /// Whether a control plane is taken out of the balancer.
    #[serde(default = "crate::value::yes")]
    balancer: bool,
}

#[async_trait(?Send)]
impl Act for Drain {
    fn review(&self, walk: &mut Walk) {
        self.on.review(walk, None);
    }

    async fn perform(&self, cue: &Cue) -> Result<()> {
        self.on.conduct(cue, async |rollout, node| rollout.drain(node, self.balancer).await).await
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Stop {
    #[serde(rename = "<rest>")]
    on: OnNode,
    /// By default, all.
    #[serde(default, alias = "component")]
    #[schemars(extend("x-alias" = "component"))]
    components: Vec<At<Component>>,
    stop_timeout: Option<Period>,
}

#[async_trait(?Send)]
impl Act for Stop {
    fn review(&self, walk: &mut Walk) {
        self.on.review(walk, None);
        self.components.iter().for_each(|one| walk.runs_process(std::slice::from_ref(&self.on.node), **one, one.at));
    }

    async fn perform(&self, cue: &Cue) -> Result<()> {
        let pace = Pace { stop_timeout: self.stop_timeout, ..self.on.pace() };
        let named: Vec<_> = self.components.iter().map(|component| **component).collect();
        let stop = async |rollout: &Rollout, node: NodeName| {
            rollout.stop(node, if named.is_empty() { node.components() } else { &named }).await
        };
        self.on.conduct_towards(cue, pace, |_| Ok(Vec::new()), stop).await
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Join {
    #[serde(rename = "<rest>")]
    newcomer: Newcomer,
    #[serde(default = "crate::value::yes")]
    learner: bool,
    /// Whether a worker must be ready before the next step.
    #[serde(default = "crate::value::yes")]
    wait: bool,
    #[serde(default)]
    ignore_skew: bool,
    #[serde(default = "usual_timeout", deserialize_with = "Period::positive")]
    timeout: Period,
}

#[async_trait(?Send)]
impl Act for Join {
    fn review(&self, walk: &mut Walk) {
        let before = walk.layout.clone();
        walk.rollouts += 1;
        self.newcomer.review(walk, false);
        if walk.scenario.cluster.driver.has_machines() {
            walk.lacks(walk.here, [("learner: false", !self.learner), ("wait: false", !self.wait)]);
        }
        if !self.ignore_skew {
            walk.skew_since(&before);
        }
    }

    async fn perform(&self, cue: &Cue) -> Result<()> {
        if cue.director.stuck.get() {
            return Ok(());
        }
        let mut layout = cue.cluster.layout();
        let node = self.newcomer.place(&mut layout, false)?;
        cue.acts_on(&[node]);
        let builds = layout.builds_on(node);
        let kubelet =
            builds.get(&Component::Kubelet).map(|build| cue.cluster.shelves.version(Component::Kubelet, build));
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct UpdateEndpoints(Pace);

#[async_trait(?Send)]
impl Act for UpdateEndpoints {
    fn review(&self, walk: &mut Walk) {
        walk.rollouts += 1;
        walk.kubernetes();
        refuse_probes(self.0, walk);
    }

    async fn perform(&self, cue: &Cue) -> Result<()> {
        if cue.director.stuck.get() {
            return Ok(());
        }
        conduct(cue, self.0, Vec::new(), async |rollout| rollout.update_endpoints().await).await
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct HandOver(Pace);

#[async_trait(?Send)]
impl Act for HandOver {
    fn review(&self, walk: &mut Walk) {
        refuse_probes(self.0, walk);
        (walk.rollouts, walk.has_handed_over) = (walk.rollouts + 1, true);
        if !walk.layout.nodes().contains(&NodeName::Bootstrap) {
            walk.miss(walk.here, "there is no bootstrap node at this point", "set `cluster.bootstrap: true`");
        }
    }

    async fn perform(&self, cue: &Cue) -> Result<()> {
        conduct(cue, self.0, Vec::new(), async |rollout| rollout.relieve_bootstrap().await).await
    }
}
