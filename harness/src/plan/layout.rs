//! Which build runs where.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use crate::node::{NodeName, Slot};
use crate::scenario::ClusterSpec;
use crate::version::{Build, Product, Version};

/// The build of every component that has a version to choose.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Layout(pub BTreeMap<Slot, Build>);

impl Layout {
    pub fn initial(cluster: &ClusterSpec) -> Self {
        let nodes = cluster.first_nodes().into_iter();
        let slots = nodes.flat_map(|node| node.components().iter().map(move |component| Slot::new(node, *component)));
        Self(slots.filter_map(|slot| Some((slot, cluster.build_of(slot)?.value.clone()))).collect())
    }

    pub fn nodes(&self) -> BTreeSet<NodeName> {
        self.0.keys().map(|slot| slot.node).collect()
    }
}

/// What the user's own builds say they are. Empty until they have been run in a container.
#[derive(Clone, Debug, Default)]
pub struct LocalVersions(pub BTreeMap<(Product, PathBuf), Version>);

impl LocalVersions {
    pub fn of<'a>(&'a self, product: Product, build: &'a Build) -> Option<&'a Version> {
        match build {
            Build::Release(version) => Some(version),
            Build::Path(path) => self.0.get(&(product, path.clone())),
        }
    }
}
