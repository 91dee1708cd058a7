//! Faults that take a whole node away.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use rollproof_core::value::{Privilege, Target};
use rollproof_core::yaml::At;

use super::{FaultSettings, Lifetime};
use crate::validate::Validator;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename = "<short>", deny_unknown_fields)]
#[schemars(rename = "Nodes", extend("x-short" = true))]
pub struct Nodes {
    pub node: Vec<At<Target>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Crash(pub Nodes);

impl FaultSettings for Crash {
    fn validate(&self, validator: &mut Validator) {
        validator.targets(&self.0.node);
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Reboot(pub Nodes);

impl FaultSettings for Reboot {
    fn validate(&self, validator: &mut Validator) {
        validator.targets(&self.0.node);
    }

    fn lifetime(&self) -> Lifetime {
        Lifetime::Momentary
    }
}

/// Nothing leaves it, not even a reset, and nothing runs on it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Vanish(pub Nodes);

impl FaultSettings for Vanish {
    fn validate(&self, validator: &mut Validator) {
        validator.targets(&self.0.node);
        validator.needs.privileges.insert(Privilege::Firewall);
    }
}

/// It loses its disk, and is built again under the same name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Wipe(pub Nodes);

impl FaultSettings for Wipe {
    fn validate(&self, validator: &mut Validator) {
        validator.targets(&self.0.node);
    }

    fn lifetime(&self) -> Lifetime {
        Lifetime::Momentary
    }
}
