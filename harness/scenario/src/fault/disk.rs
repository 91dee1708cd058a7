//! Faults on a node's disk.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use rollproof_core::component::Component;
use rollproof_core::value::{Period, Privilege};
use rollproof_core::yaml::At;

use super::FaultSettings;
use super::node::Nodes;
use crate::validate::Validator;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Stall {
    #[serde(rename = "<rest>")]
    pub nodes: Nodes,
    #[serde(default = "etcd")]
    pub component: At<Component>,
    #[serde(default)]
    pub calls: Calls,
    /// How long each call takes. By default, until the fault is undone.
    pub by: Option<Period>,
}

fn etcd() -> At<Component> {
    Component::Etcd.into()
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Calls {
    #[default]
    Fsync,
    #[serde(alias = "write")]
    #[schemars(extend("x-alias" = "write"))]
    Writes,
}

impl FaultSettings for Stall {
    fn validate(&self, validator: &mut Validator) {
        validator.targets(&self.nodes.node);
        validator.require_component(&self.nodes.node, *self.component, validator.here);
        if self.by.is_some_and(|by| by.0.is_zero()) {
            validator.report(validator.here, "`by` cannot be zero", "use a longer time");
        }
        validator.needs.privileges.insert(Privilege::Trace);
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Fill(pub Nodes);

impl FaultSettings for Fill {
    fn validate(&self, validator: &mut Validator) {
        validator.targets(&self.0.node);
    }
}
