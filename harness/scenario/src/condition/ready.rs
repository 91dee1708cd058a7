//! `ready`: components say that they are ready.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use rollproof_core::component::Component;
use rollproof_core::value::Target;
use rollproof_core::yaml::At;

use crate::validate::{Validate, Validator};

/// Without `node` or `component`, every one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename = "<short>", deny_unknown_fields, default)]
#[schemars(rename = "Ready", extend("x-short" = true))]
pub struct Ready {
    /// By default, all.
    pub node: Vec<At<Target>>,
    /// By default, all.
    pub component: Vec<At<Component>>,
}

impl Validate for Ready {
    fn validate(&self, validator: &mut Validator) {
        self.node.iter().for_each(|target| validator.target(target));
        self.component.iter().for_each(|component| validator.require_process(&self.node, **component, component.at));
    }
}
