//! `restart`: a process starts again, perhaps with other flags or as another version.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use rollproof_core::node::NodeName;
use rollproof_core::value::{Flags, Period, Target};
use rollproof_core::version::{Build, Product};
use rollproof_core::yaml::At;

use super::process::Processes;
use super::{FaultSettings, Lifetime};
use crate::driver::Capability;
use crate::validate::Validator;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Restart {
    #[serde(rename = "<rest>")]
    pub processes: Processes,
    pub flags: Option<At<Flags>>,
    pub version: Option<At<Build>>,
    /// From SIGTERM to SIGKILL.
    #[serde(default = "Period::of_secs::<15>")]
    pub grace: Period,
}

impl FaultSettings for Restart {
    fn validate(&self, validator: &mut Validator) {
        self.processes.validate(validator);
        let Some(at) = self.flags.as_ref().map(|flags| flags.at).or(self.version.as_ref().map(|build| build.at)) else {
            return;
        };
        let is_controller = |target: &At<Target>| matches!(target.name(), Some(NodeName::Controller(_)));
        if self.version.is_none() && self.processes.node.iter().all(is_controller) {
            return;
        }
        if !validator.cluster.driver.has(Capability::ComponentProcesses) {
            return validator
                .reject_unsupported(at, [("flags", self.flags.is_some()), ("version", self.version.is_some())]);
        }
        let ([component], Some(product)) =
            (&self.processes.component[..], self.processes.component.first().and_then(|one| one.product()))
        else {
            return validator.report_missing(
                at,
                "flags and a version belong to one component",
                "name etcd or one of Kubernetes' as `component`",
            );
        };
        if let Some(build) = &self.version {
            validator.reject_unsupported(
                build.at,
                [("version for etcd", product == Product::Etcd && validator.cluster.driver.has_node_images())],
            );
            validator.build(product, build);
            validator.needs.builds.insert((**component, build.value.clone()));
        }
    }

    fn lifetime(&self) -> Lifetime {
        if self.flags.is_some() || self.version.is_some() { Lifetime::UntilHealed } else { Lifetime::Irreversible }
    }
}
