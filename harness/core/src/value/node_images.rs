//! The node images that a run needs.

use std::collections::BTreeMap;

use crate::version::Version;

/// Whose node images they are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Distribution {
    Kind,
    K3s,
}

impl Distribution {
    /// Whether rollproof can build the images itself, where they are neither present nor to be pulled.
    pub fn can_be_built(self) -> bool {
        self == Self::Kind
    }

    /// Whether a node is upgraded with binaries from the newer image, and not by changing its image.
    pub fn needs_upgrade_bundle(self) -> bool {
        self == Self::Kind
    }
}

#[derive(Clone, Debug)]
pub struct NodeImages {
    pub distribution: Distribution,
    /// Each with the image that the user names for it.
    pub versions: BTreeMap<Version, Option<String>>,
    /// For an image that we build.
    pub etcd: Version,
}

impl NodeImages {
    pub fn published(&self, version: &Version) -> String {
        match self.distribution {
            Distribution::K3s => format!("rancher/k3s:v{version}-k3s1"),
            Distribution::Kind => format!("kindest/node:v{version}"),
        }
    }

    pub fn names(&self, unnamed: impl Fn(&Version) -> String) -> Vec<String> {
        self.versions.iter().map(|(version, named)| named.clone().unwrap_or_else(|| unnamed(version))).collect()
    }
}
