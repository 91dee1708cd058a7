//! `apiservers-agree`: apiservers, their caches and etcd converge on the same state.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use rollproof_core::value::{Period, Resource};

use super::{InvariantSettings, Observation};
use crate::validate::Walk;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct ApiserversAgree {
    pub within: Period,
    pub resources: Vec<Resource>,
}

impl Default for ApiserversAgree {
    fn default() -> Self {
        let resources = ["configmaps", "endpoints", "namespaces", "nodes", "pods", "secrets", "services"];
        Self { within: Period::secs(30), resources: resources.map(Resource::core).into() }
    }
}

impl InvariantSettings for ApiserversAgree {
    fn review(&self, walk: &mut Walk) {
        if self.resources.is_empty() {
            walk.miss(walk.here, "`resources` names nothing to compare", "name some, or remove it");
        }
    }

    fn observation(&self) -> Option<Observation<'_>> {
        Some(Observation::Agreement(&self.resources))
    }
}
