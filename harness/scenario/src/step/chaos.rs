//! The `chaos` step, as it is written.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use rollproof_core::value::Period;

use super::{StepSettings, Upgrade};
use crate::validate::Walk;

/// Faults that the seed draws, one at a time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename = "<short>", rename_all = "camelCase", deny_unknown_fields, default)]
#[schemars(rename = "Chaos", extend("x-short" = true))]
pub struct Chaos {
    /// How many.
    pub faults: u32,
    /// By default, all.
    pub kinds: Vec<FaultKind>,
    /// The longest that one lasts.
    pub longest: Period,
    /// A rollout, at whose phases they strike.
    pub upgrade: Option<Upgrade>,
    pub keep_quorum: bool,
}

impl Default for Chaos {
    fn default() -> Self {
        Self { faults: 3, kinds: Vec::new(), longest: Period::secs(5), upgrade: None, keep_quorum: true }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum FaultKind {
    Kill,
    Terminate,
    Pause,
    Crash,
    Vanish,
    Partition,
    Delay,
    EtcdMoveLeader,
    EtcdDefragment,
}

impl fmt::Display for FaultKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// One that stands where it may has been replaced by its draws before it gets here.
impl StepSettings for Chaos {
    fn review(&self, walk: &mut Walk) {
        walk.miss(
            walk.here,
            "`chaos` cannot stand inside another step or a trigger",
            "move it to the scenario's `steps`",
        );
    }
}
