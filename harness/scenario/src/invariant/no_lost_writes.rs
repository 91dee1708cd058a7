//! `no-lost-writes`: every acknowledged write is there at the end.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::InvariantSettings;
use crate::validate::Walk;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct NoLostWrites {
    pub max_lost: usize,
}

impl InvariantSettings for NoLostWrites {
    fn review(&self, walk: &mut Walk) {
        if walk.outline.quiet {
            walk.refuse(walk.here, "with `quiet`, the observers make no writes to lose", "use `linearizable`");
        }
    }

    fn can_recover(&self) -> bool {
        false
    }
}
