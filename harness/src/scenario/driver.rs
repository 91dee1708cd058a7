//! The kinds of cluster.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::version::Product;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum DriverName {
    Native,
    Etcd,
    Kind,
    K3s,
    External,
}

impl DriverName {
    pub const ALL: [Self; 5] = [Self::Native, Self::Etcd, Self::Kind, Self::K3s, Self::External];

    pub fn has_kubernetes(self) -> bool {
        self != Self::Etcd
    }

    /// Whether its nodes run from node images.
    pub fn has_machines(self) -> bool {
        matches!(self, Self::Kind | Self::K3s)
    }

    /// What `upgrade.to` names a version of.
    pub fn main_product(self) -> Product {
        if self.has_kubernetes() { Product::Kubernetes } else { Product::Etcd }
    }
}

impl fmt::Display for DriverName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
