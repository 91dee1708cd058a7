//! Faults that drop, refuse or cut traffic.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use rollproof_core::value::{Power, Share, Target};
use rollproof_core::yaml::At;

use super::{FaultSettings, Lasting};
use crate::validate::Walk;

/// The packets between each of `node` and its `peers`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename = "<short>", deny_unknown_fields)]
#[schemars(rename = "Traffic", extend("x-short" = true))]
pub struct Traffic {
    pub node: Vec<At<Target>>,
    #[serde(default, alias = "from")]
    #[schemars(extend("x-alias" = "from"))]
    pub peers: Vec<At<Target>>,
    #[serde(default)]
    pub direction: Direction,
    /// At either end of a TCP connection. By default, all traffic.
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
    pub fn review(&self, walk: &mut Walk) {
        walk.targets(&self.node);
        self.peers.iter().filter(|peer| peer.value != Target::Observers).for_each(|peer| walk.target(peer));
        walk.needs.powers.insert(Power::Firewall);
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Partition(pub Traffic);

impl FaultSettings for Partition {
    fn review(&self, walk: &mut Walk) {
        self.0.review(walk);
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DropPackets(pub Traffic);

impl FaultSettings for DropPackets {
    fn review(&self, walk: &mut Walk) {
        self.0.review(walk);
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Loss {
    #[serde(rename = "<rest>")]
    pub traffic: Traffic,
    pub share: Share,
}

impl FaultSettings for Loss {
    fn review(&self, walk: &mut Walk) {
        self.traffic.review(walk);
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Reject(pub Traffic);

impl FaultSettings for Reject {
    fn review(&self, walk: &mut Walk) {
        self.0.review(walk);
    }
}

/// Open connections are reset. New ones are not hindered.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Reset(pub Traffic);

impl FaultSettings for Reset {
    fn review(&self, walk: &mut Walk) {
        self.0.review(walk);
        if self.0.direction != Direction::Both {
            walk.refuse(walk.here, "a reset ends both directions", "remove `direction`");
        }
    }

    fn lasting(&self) -> Lasting {
        Lasting::Irreversible
    }
}
