//! Which build runs where.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use rollproof_core::component::Component;
use rollproof_core::node::{NodeName, Slot};
use rollproof_core::version::{Build, Product, Version};

use super::Compatibility;
use crate::spec::ClusterSpec;

/// The build of every component that has a version to choose.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Layout {
    pub builds: BTreeMap<Slot, Build>,
    pub compatibility: BTreeMap<Slot, Compatibility>,
    /// Every node that there is or has been.
    pub named: BTreeSet<NodeName>,
}

impl Layout {
    pub fn initial(cluster: &ClusterSpec) -> Self {
        let slots = cluster.first_nodes().into_iter().flat_map(NodeName::slots);
        let builds: BTreeMap<_, _> = slots.filter_map(|slot| Some((slot, cluster.build_of(slot)?))).collect();
        let compatibility =
            builds.keys().map(|slot| (*slot, Compatibility::default().under(&cluster.flags_of(*slot)))).collect();
        Self { builds, compatibility, named: cluster.first_nodes().into_iter().collect() }
    }

    pub fn nodes(&self) -> BTreeSet<NodeName> {
        self.builds.keys().map(|slot| slot.node).collect()
    }

    pub fn install(&mut self, slot: Slot, build: Build) {
        self.named.insert(slot.node);
        self.compatibility.insert(slot, self.compatibility_of(slot));
        self.builds.insert(slot, build);
    }

    /// A new node has the flags of the youngest.
    pub fn compatibility_of(&self, slot: Slot) -> Compatibility {
        let youngest =
            || self.compatibility.iter().rfind(|(other, _)| other.component == slot.component).map(|(_, it)| it);
        self.compatibility.get(&slot).or_else(youngest).copied().unwrap_or_default()
    }

    pub fn remove(&mut self, node: NodeName) {
        self.builds.retain(|slot, _| slot.node != node);
    }

    /// A name that no node has had, for one of the same kind as `like`.
    pub fn fresh_name(&self, like: NodeName) -> NodeName {
        self.named.iter().rfind(|node| node.is_like(like)).map_or(like, |last| last.next())
    }

    pub fn builds_on(&self, node: NodeName) -> BTreeMap<Component, Build> {
        let on_node = self.builds.iter().filter(|(slot, _)| slot.node == node);
        on_node.map(|(slot, build)| (slot.component, build.clone())).collect()
    }

    /// What a new `node` runs: the build that is `chosen` for a product, or else that of the youngest node.
    pub fn builds_for<'a>(
        &'a self,
        node: NodeName,
        chosen: impl Fn(Product) -> Option<&'a Build>,
    ) -> BTreeMap<Component, Build> {
        let youngest = |component| self.builds.iter().rfind(|(slot, _)| slot.component == component).map(|(_, b)| b);
        let build = |component: Component| {
            chosen(component.product()?).or_else(|| youngest(component)).or_else(|| youngest(Component::Apiserver))
        };
        node.components().iter().filter_map(|component| Some((*component, build(*component)?.clone()))).collect()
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
