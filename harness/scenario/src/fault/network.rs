//! Faults that drop, refuse or cut traffic.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use rollproof_core::value::{Privilege, Share, Target};
use rollproof_core::yaml::At;

use super::{FaultSettings, Lifetime};
use crate::validate::Validator;

/// The packets between each of `node` and its `peers`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename = "<short>", deny_unknown_fields)]
#[schemars(rename = "Traffic", extend("x-short" = true))]
pub struct Traffic {
    pub node: Vec<At<Target>>,
    /// Targets, or `observers` for rollproof's own clients. `from` is an alias.
    #[serde(default, alias = "from")]
    #[schemars(extend("x-alias" = "from"))]
    pub peers: Vec<At<Target>>,
    /// As `node` sees its packets.
    #[serde(default)]
    pub direction: Direction,
    /// TCP ports, at either end. By default, all traffic.
    #[serde(default, alias = "port")]
    #[schemars(extend("x-alias" = "port"))]
    pub ports: Vec<u16>,
}

/// As `node` sees it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Direction {
    #[default]
    Both,
    In,
    Out,
}

impl Traffic {
    pub fn validate(&self, validator: &mut Validator) {
        validator.targets(&self.node);
        self.peers.iter().filter(|peer| peer.value != Target::Observers).for_each(|peer| validator.target(peer));
        validator.needs.privileges.insert(Privilege::Firewall);
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Partition(pub Traffic);

impl FaultSettings for Partition {
    fn validate(&self, validator: &mut Validator) {
        self.0.validate(validator);
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DropPackets(pub Traffic);

impl FaultSettings for DropPackets {
    fn validate(&self, validator: &mut Validator) {
        self.0.validate(validator);
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Loss {
    #[serde(rename = "<rest>")]
    pub traffic: Traffic,
    pub share: Share,
}

impl FaultSettings for Loss {
    fn validate(&self, validator: &mut Validator) {
        self.traffic.validate(validator);
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Reject(pub Traffic);

impl FaultSettings for Reject {
    fn validate(&self, validator: &mut Validator) {
        self.0.validate(validator);
    }
}

/// Open connections are reset. New ones are not hindered.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Reset(pub Traffic);

impl FaultSettings for Reset {
    fn validate(&self, validator: &mut Validator) {
        self.0.validate(validator);
        validator.needs.resets_connections = true;
        if self.0.direction != Direction::Both {
            validator.report(validator.here, "a reset ends both directions", "remove `direction`");
        }
    }

    fn lifetime(&self) -> Lifetime {
        Lifetime::Irreversible
    }
}
