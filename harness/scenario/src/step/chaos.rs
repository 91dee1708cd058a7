//! The `chaos` step, as it is written.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use rollproof_core::value::Period;

use super::{StepSettings, Upgrade};
use crate::validate::Validator;

/// Faults that the seed draws, one at a time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename = "<short>", rename_all = "camelCase", deny_unknown_fields, default)]
#[schemars(rename = "Chaos", extend("x-short" = true))]
pub struct Chaos {
    /// How many.
    pub faults: u32,
    /// By default, all. `delay` is by 100 ms.
    pub kinds: Vec<FaultKind>,
    /// Each fault lasts from 1 s to this long.
    pub longest: Period,
    /// Each fault strikes at a random phase of a random node in this upgrade, and pauses the rollout.
    pub upgrade: Option<Upgrade>,
    /// Spare any etcd member that the quorum needs, assuming that the original members are healthy when the step
    /// begins. Losing a leader still costs an election.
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

/// A top-level `chaos` step has been expanded before validation, so any that is left is misplaced.
impl StepSettings for Chaos {
    fn validate(&self, validator: &mut Validator) {
        validator.report_missing(
            validator.here,
            "`chaos` cannot stand inside another step or a trigger",
            "move it to the scenario's `steps`",
        );
    }
}
