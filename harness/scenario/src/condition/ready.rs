//! `ready`: components say that they are ready.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use rollproof_core::component::Component;
use rollproof_core::value::Target;
use rollproof_core::yaml::At;

use crate::validate::{Validate, Walk};

/// Without `node` or `component`, every one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename = "<short>", deny_unknown_fields, default)]
#[schemars(rename = "Ready", extend("x-short" = true))]
pub struct Ready {
    pub node: Vec<At<Target>>,
    pub component: Vec<At<Component>>,
}

impl Validate for Ready {
    fn review(&self, walk: &mut Walk) {
        self.node.iter().for_each(|target| walk.target(target));
        self.component.iter().for_each(|component| walk.runs_process(&self.node, **component, component.at));
    }
}
