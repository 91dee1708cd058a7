//! The phases of a replacement, each as a step. Each counts as a small rollout of its own.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use rollproof_core::component::Component;
use rollproof_core::node::NodeName;
use rollproof_core::value::{Period, Target};
use rollproof_core::yaml::At;

use super::StepSettings;
use crate::newcomer::Newcomer;
use crate::spec::Pace;
use crate::validate::Walk;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename = "<short>", rename_all = "camelCase", deny_unknown_fields)]
#[schemars(rename = "OnNode", extend("x-short" = true))]
pub struct OnNode {
    pub node: At<Target>,
    #[serde(default = "usual_timeout", deserialize_with = "Period::positive")]
    pub timeout: Period,
}

fn usual_timeout() -> Period {
    Pace::default().timeout
}

fn refuse_probes(pace: Pace, walk: &mut Walk) {
    if pace.wait_for_probes {
        walk.refuse(walk.here, "this step starts nothing that is probed", "remove `waitForProbes`");
    }
}

impl OnNode {
    pub fn review(&self, walk: &mut Walk, needed: Option<Component>) {
        walk.rollouts += 1;
        walk.one_target(&self.node);
        needed.into_iter().for_each(|component| walk.runs(std::slice::from_ref(&self.node), component, self.node.at));
        let aside = walk.cluster.side_nodes().find(|node| self.node.name() == Some(*node));
        if let Some(node) = aside.filter(|_| needed.is_none()) {
            walk.refuse(self.node.at, format!("{node} takes no part in a rollout"), "name a control plane or a worker");
        }
    }

    pub fn pace(&self) -> Pace {
        Pace { timeout: self.timeout, ..Pace::default() }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Preflight(pub OnNode);

impl StepSettings for Preflight {
    fn review(&self, walk: &mut Walk) {
        self.0.review(walk, None);
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MoveLeadership(pub OnNode);

impl StepSettings for MoveLeadership {
    fn review(&self, walk: &mut Walk) {
        self.0.review(walk, Some(Component::Etcd));
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RemoveMember(pub OnNode);

impl StepSettings for RemoveMember {
    fn review(&self, walk: &mut Walk) {
        self.0.review(walk, Some(Component::Etcd));
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DeleteNode(pub OnNode);

impl StepSettings for DeleteNode {
    fn review(&self, walk: &mut Walk) {
        self.0.review(walk, None);
        match self.0.node.name() {
            Some(node) => walk.layout.remove(node),
            None => walk.loose = true,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Promote(pub OnNode);

impl StepSettings for Promote {
    fn review(&self, walk: &mut Walk) {
        self.0.review(walk, Some(Component::Etcd));
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Drain {
    #[serde(rename = "<rest>")]
    pub on: OnNode,
    /// Whether a control plane is taken out of the balancer.
    #[serde(default = "rollproof_core::value::yes")]
    pub balancer: bool,
}

impl StepSettings for Drain {
    fn review(&self, walk: &mut Walk) {
        self.on.review(walk, None);
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Stop {
    #[serde(rename = "<rest>")]
    pub on: OnNode,
    /// By default, all.
    #[serde(default, alias = "component")]
    #[schemars(extend("x-alias" = "component"))]
    pub components: Vec<At<Component>>,
    pub stop_timeout: Option<Period>,
}

impl StepSettings for Stop {
    fn review(&self, walk: &mut Walk) {
        self.on.review(walk, None);
        self.components.iter().for_each(|one| walk.runs_process(std::slice::from_ref(&self.on.node), **one, one.at));
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Join {
    #[serde(rename = "<rest>")]
    pub newcomer: Newcomer,
    #[serde(default = "rollproof_core::value::yes")]
    pub learner: bool,
    /// Whether a worker must be ready before the next step.
    #[serde(default = "rollproof_core::value::yes")]
    pub wait: bool,
    #[serde(default)]
    pub ignore_skew: bool,
    #[serde(default = "usual_timeout", deserialize_with = "Period::positive")]
    pub timeout: Period,
}

impl StepSettings for Join {
    fn review(&self, walk: &mut Walk) {
        let before = walk.layout.clone();
        walk.rollouts += 1;
        self.newcomer.review(walk, false);
        if walk.cluster.driver.has_machines() {
            walk.lacks(walk.here, [("learner: false", !self.learner), ("wait: false", !self.wait)]);
        }
        if !self.ignore_skew {
            walk.skew_since(&before);
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct UpdateEndpoints(pub Pace);

impl StepSettings for UpdateEndpoints {
    fn review(&self, walk: &mut Walk) {
        walk.rollouts += 1;
        walk.kubernetes();
        refuse_probes(self.0, walk);
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct HandOver(pub Pace);

impl StepSettings for HandOver {
    fn review(&self, walk: &mut Walk) {
        refuse_probes(self.0, walk);
        (walk.rollouts, walk.has_handed_over) = (walk.rollouts + 1, true);
        if !walk.layout.nodes().contains(&NodeName::Bootstrap) {
            walk.miss(walk.here, "there is no bootstrap node at this point", "set `cluster.bootstrap: true`");
        }
    }
}
