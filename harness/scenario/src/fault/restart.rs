//! `restart`: a process starts again, perhaps with other flags or as another version.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use rollproof_core::node::NodeName;
use rollproof_core::value::{Flags, Period, Target};
use rollproof_core::version::{Build, Product};
use rollproof_core::yaml::At;

use super::process::Processes;
use super::{FaultSettings, Lasting};
use crate::driver::Capability;
use crate::validate::Walk;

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
    fn review(&self, walk: &mut Walk) {
        self.processes.review(walk);
        let Some(at) = self.flags.as_ref().map(|flags| flags.at).or(self.version.as_ref().map(|build| build.at)) else {
            return;
        };
        let is_controller = |target: &At<Target>| matches!(target.name(), Some(NodeName::Controller(_)));
        if self.version.is_none() && self.processes.node.iter().all(is_controller) {
            return;
        }
        if !walk.cluster.driver.has(Capability::ComponentProcesses) {
            return walk.lacks(at, [("flags", self.flags.is_some()), ("version", self.version.is_some())]);
        }
        let ([component], Some(product)) =
            (&self.processes.component[..], self.processes.component.first().and_then(|one| one.product()))
        else {
            return walk.miss(
                at,
                "flags and a version belong to one component",
                "name etcd or one of Kubernetes' as `component`",
            );
        };
        if let Some(build) = &self.version {
            walk.lacks(
                build.at,
                [("version for etcd", product == Product::Etcd && walk.cluster.driver.has_machines())],
            );
            walk.build(product, build);
            walk.needs.builds.insert((**component, build.value.clone()));
        }
    }

    fn lasting(&self) -> Lasting {
        if self.flags.is_some() || self.version.is_some() { Lasting::UntilHealed } else { Lasting::Irreversible }
    }
}
