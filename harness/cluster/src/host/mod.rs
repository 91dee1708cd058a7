//! What a host lacks for a scenario, found by trying it in a container like a node's.

mod facility;
mod trial;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use anyhow::Result;
use futures::future::join_all;
use parking_lot::Mutex;

use rollproof_core::component::Component;
use rollproof_core::version::{Minor, Product, Version};
use rollproof_engine::docker::{Cgroups, EngineHost, Sandbox};
use rollproof_engine::environment::architecture;
use rollproof_engine::image::RunImages;
use rollproof_scenario::plan::LocalVersions;
use rollproof_scenario::validate::Needs;

pub use facility::Facility;
pub use trial::try_node;

const FIRST_KUBELET_FOR_CGROUP_V2: Minor = Minor(1, 19);
const FIRST_ETCD_FOR_ARM: Minor = Minor(3, 2);

#[derive(Clone, Debug, PartialEq)]
pub struct Lack {
    pub why: String,
    pub remedy: String,
}

impl fmt::Display for Lack {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}; {}", self.why, self.remedy)
    }
}

/// Each facility is tried once for all the runs of a command.
#[derive(Default)]
pub struct Trials(Mutex<BTreeMap<Facility, Option<Lack>>>);

impl Trials {
    pub fn is_tried(&self, facility: Facility) -> bool {
        self.0.lock().contains_key(&facility)
    }

    /// An error means that a trial could not be made, which says nothing of the host.
    pub async fn make(&self, facilities: &[Facility], sandbox: &Arc<Sandbox>, images: &RunImages) -> Result<()> {
        let untried = facilities.iter().filter(|facility| !self.is_tried(**facility));
        let make = async |facility: &Facility| {
            let failure = trial::failure_of(*facility, sandbox, images).await?;
            self.0.lock().insert(*facility, failure.map(|said| facility.lack(&said, sandbox.host())));
            anyhow::Ok(())
        };
        join_all(untried.map(make)).await.into_iter().collect()
    }

    /// As far as the trials so far have shown.
    pub fn lack_among(&self, facilities: &[Facility]) -> Option<Lack> {
        facilities.iter().find_map(|facility| self.0.lock().get(facility)?.clone())
    }
}

/// Rules the host out for every scenario that has nodes.
pub fn lack_for_any_node(host: &EngineHost) -> Option<Lack> {
    (!host.architecture.is_empty() && host.architecture != architecture()).then(|| Lack {
        why: format!(
            "rollproof runs itself in each node, and this one is for {}, not {}",
            architecture(),
            host.architecture
        ),
        remedy: format!("install the rollproof for {}", host.architecture),
    })
}

/// A release that this kind of host cannot run.
pub fn lack_for_releases(needs: &Needs, local: &LocalVersions, host: &EngineHost) -> Option<Lack> {
    needs.builds.iter().find_map(|(component, build)| {
        let version = local.of(component.product()?, build)?;
        let is_download = build.release().is_some() && component.product() == Some(Product::Etcd);
        lack_for_kubelet(version, host.cgroups)
            .filter(|_| *component == Component::Kubelet)
            .or_else(|| lack_for_etcd(version, &host.architecture).filter(|_| is_download))
    })
}

fn lack_for_kubelet(version: &Version, cgroups: Cgroups) -> Option<Lack> {
    (cgroups == Cgroups::V2 && version.minor() < FIRST_KUBELET_FOR_CGROUP_V2).then(|| Lack {
        why: format!("a kubelet of {version} does not start on cgroup v2"),
        remedy: format!(
            "use {FIRST_KUBELET_FOR_CGROUP_V2} or later, or boot the host with `systemd.unified_cgroup_hierarchy=0`"
        ),
    })
}

fn lack_for_etcd(version: &Version, architecture: &str) -> Option<Lack> {
    (architecture == "arm64" && version.minor() < FIRST_ETCD_FOR_ARM)
        .then(|| Lack { why: format!("etcd {version} was not released for arm64"), remedy: "run it on x86-64".into() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn old_releases_are_ruled_out_only_where_they_cannot_run() {
        let kubelet = |minor, cgroups| lack_for_kubelet(&Version::new(1, minor, 8), cgroups).is_some();
        assert_eq!(
            [kubelet(18, Cgroups::V2), kubelet(19, Cgroups::V2), kubelet(18, Cgroups::V1)],
            [true, false, false]
        );
        let etcd = |minor, architecture| lack_for_etcd(&Version::new(3, minor, 12), architecture).is_some();
        assert_eq!([etcd(1, "arm64"), etcd(2, "arm64"), etcd(1, "amd64")], [true, false, false]);
    }
}
