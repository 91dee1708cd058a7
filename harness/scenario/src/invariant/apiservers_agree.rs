//! `apiservers-agree`: apiservers, their caches and etcd converge on the same state.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use rollproof_core::value::{Period, Resource};

use super::{InvariantSettings, Observation};
use crate::validate::Validator;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct ApiserversAgree {
    pub within: Period,
    /// By default: configmaps, endpoints, namespaces, nodes, pods, secrets and services. Write others like
    /// `apps/v1/deployments`.
    pub resources: Vec<Resource>,
}

impl Default for ApiserversAgree {
    fn default() -> Self {
        let resources = ["configmaps", "endpoints", "namespaces", "nodes", "pods", "secrets", "services"];
        Self { within: Period::secs(30), resources: resources.map(Resource::core).into() }
    }
}

impl InvariantSettings for ApiserversAgree {
    fn validate(&self, validator: &mut Validator) {
        if self.resources.is_empty() {
            validator.report_missing(validator.here, "`resources` names nothing to compare", "name some, or remove it");
        }
    }

    fn observation(&self) -> Option<Observation<'_>> {
        Some(Observation::Agreement(&self.resources))
    }
}
