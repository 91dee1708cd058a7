//! Faults that end, signal or freeze a process.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use rollproof_core::component::Component;
use rollproof_core::value::{Period, Signal, Target};
use rollproof_core::yaml::At;

use super::{FaultSettings, Lasting};
use crate::validate::Walk;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename = "<short>", deny_unknown_fields)]
#[schemars(rename = "Processes", extend("x-short" = true))]
pub struct Processes {
    pub node: Vec<At<Target>>,
    /// By default, all that the node has been told to run.
    #[serde(default)]
    pub component: Vec<At<Component>>,
}

impl Processes {
    pub fn review(&self, walk: &mut Walk) {
        walk.targets(&self.node);
        self.component.iter().for_each(|component| walk.runs_process(&self.node, **component, component.at));
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Kill(pub Processes);

impl FaultSettings for Kill {
    fn review(&self, walk: &mut Walk) {
        self.0.review(walk);
    }

    fn lasting(&self) -> Lasting {
        Lasting::Momentary
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Terminate {
    #[serde(rename = "<rest>")]
    pub processes: Processes,
    /// From SIGTERM to SIGKILL.
    #[serde(default = "Period::of_secs::<90>")]
    pub grace: Period,
}

impl FaultSettings for Terminate {
    fn review(&self, walk: &mut Walk) {
        self.processes.review(walk);
    }

    fn lasting(&self) -> Lasting {
        Lasting::Momentary
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct KeepDown {
    #[serde(rename = "<rest>")]
    pub processes: Processes,
    #[serde(default)]
    pub grace: Period,
}

impl FaultSettings for KeepDown {
    fn review(&self, walk: &mut Walk) {
        self.processes.review(walk);
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SendSignal {
    #[serde(rename = "<rest>")]
    pub processes: Processes,
    pub signal: At<Signal>,
}

impl FaultSettings for SendSignal {
    fn review(&self, walk: &mut Walk) {
        self.processes.review(walk);
    }

    fn lasting(&self) -> Lasting {
        Lasting::Irreversible
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Pause(pub Processes);

impl FaultSettings for Pause {
    fn review(&self, walk: &mut Walk) {
        self.0.review(walk);
    }
}
