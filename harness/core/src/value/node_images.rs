//! The node images that a run needs.

use std::collections::BTreeMap;

use crate::version::{Minor, Version};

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

    /// Whether a node is one program on any host, so that a user's binary does as well as an image.
    pub fn is_one_binary(self) -> bool {
        self == Self::K3s
    }

    /// What follows the `+` in the versions of its published images.
    pub fn build_metadata(self) -> Option<&'static str> {
        (self == Self::K3s).then_some("k3s1")
    }

    pub fn oldest(self) -> Minor {
        match self {
            Self::Kind => Minor(1, 25),
            Self::K3s => Minor(1, 20),
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Kind => "kind",
            Self::K3s => "k3s",
        }
    }

    /// Copies out of an image what a running node needs to become that image's version.
    pub fn bundle_script(self) -> &'static str {
        match self {
            Self::Kind => include_str!("../../../../images/kind/kit.sh"),
            Self::K3s => include_str!("../../../../images/k3s/bundle.sh"),
        }
    }
}

#[derive(Clone, Debug)]
pub struct NodeImages {
    pub distribution: Distribution,
    /// Each with the image that the user names for it.
    pub versions: BTreeMap<Version, Option<String>>,
    /// The scenario's choice, which only an image that we build can have. By default each has kubeadm's.
    pub etcd: Option<Version>,
}

impl NodeImages {
    pub fn published(&self, version: &Version) -> String {
        match self.distribution {
            Distribution::K3s => format!("rancher/k3s:v{version}-k3s1"),
            Distribution::Kind => format!("kindest/node:v{version}"),
        }
    }

    pub fn etcd_of(&self, version: &Version) -> Version {
        self.etcd.clone().unwrap_or_else(|| crate::catalogue::kubeadms_etcd(version))
    }

    /// The versions for which the user names no image.
    pub fn unnamed(&self) -> impl Iterator<Item = &Version> {
        self.versions.iter().filter(|(_, named)| named.is_none()).map(|(version, _)| version)
    }

    /// The scenario's etcd rules the published images out.
    pub fn must_be_built(&self) -> bool {
        self.distribution.can_be_built() && self.etcd.is_some() && self.versions.values().all(Option::is_none)
    }

    pub fn names(&self, unnamed: impl Fn(&Version) -> String) -> Vec<String> {
        self.versions.iter().map(|(version, named)| named.clone().unwrap_or_else(|| unnamed(version))).collect()
    }
}
