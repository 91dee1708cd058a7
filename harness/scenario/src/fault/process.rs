//! Faults that end, signal or freeze a process.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use rollproof_core::component::Component;
use rollproof_core::value::{Period, Signal, Target};
use rollproof_core::yaml::At;

use super::{FaultSettings, Lifetime};
use crate::validate::Validator;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename = "<short>", deny_unknown_fields)]
#[schemars(rename = "Processes", extend("x-short" = true))]
pub struct Processes {
    pub node: Vec<At<Target>>,
    /// By default, all that the node runs.
    #[serde(default)]
    pub component: Vec<At<Component>>,
}

impl Processes {
    pub fn validate(&self, validator: &mut Validator) {
        validator.targets(&self.node);
        self.component.iter().for_each(|component| validator.require_process(&self.node, **component, component.at));
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Kill(pub Processes);

impl FaultSettings for Kill {
    fn validate(&self, validator: &mut Validator) {
        self.0.validate(validator);
    }

    fn lifetime(&self) -> Lifetime {
        Lifetime::Momentary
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
    fn validate(&self, validator: &mut Validator) {
        self.processes.validate(validator);
    }

    fn lifetime(&self) -> Lifetime {
        Lifetime::Momentary
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct KeepDown {
    #[serde(rename = "<rest>")]
    pub processes: Processes,
    /// From SIGTERM to SIGKILL.
    #[serde(default)]
    pub grace: Period,
}

impl FaultSettings for KeepDown {
    fn validate(&self, validator: &mut Validator) {
        self.processes.validate(validator);
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SendSignal {
    #[serde(rename = "<rest>")]
    pub processes: Processes,
    pub signal: At<Signal>,
}

impl FaultSettings for SendSignal {
    fn validate(&self, validator: &mut Validator) {
        self.processes.validate(validator);
    }

    fn lifetime(&self) -> Lifetime {
        Lifetime::Irreversible
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Pause(pub Processes);

impl FaultSettings for Pause {
    fn validate(&self, validator: &mut Validator) {
        self.0.validate(validator);
    }
}
