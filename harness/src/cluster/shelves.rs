//! Where in a container each build's binaries are.

use std::collections::BTreeSet;

use anyhow::{Context, Result};

use crate::component::Component;
use crate::image::{Package, Stock, Stocked};
use crate::plan::LocalVersions;
use crate::version::Build;

pub struct Shelves(pub Stock);

impl Shelves {
    /// The packages that hold `builds`.
    pub fn packages(builds: &BTreeSet<(Component, Build)>) -> BTreeSet<(Package, Build)> {
        builds.iter().filter_map(|(component, build)| Some((Package::of(*component)?, build.clone()))).collect()
    }

    pub fn find(&self, component: Component, build: &Build) -> Result<&Stocked> {
        let holds = |item: &&Stocked| item.build == *build && item.binaries.contains(component.name());
        self.0.items.iter().find(holds).with_context(|| format!("{build} has no {component}"))
    }

    pub fn program(&self, component: Component, build: &Build) -> Result<String> {
        Ok(format!("{}/{component}", self.find(component, build)?.shelf.mount))
    }

    pub fn local_versions(&self, builds: &BTreeSet<(Component, Build)>) -> Result<LocalVersions> {
        let mut versions = LocalVersions::default();
        for (component, build) in builds {
            if let (Build::Path(path), Some(product)) = (build, component.product()) {
                versions.0.insert((product, path.clone()), self.find(*component, build)?.version.clone());
            }
        }
        Ok(versions)
    }

    /// Each volume, and where to mount it.
    pub fn mounts(&self) -> Vec<(String, String)> {
        let shelves = self.0.items.iter().map(|item| &item.shelf).chain([&self.0.agent]);
        BTreeSet::from_iter(shelves.map(|shelf| (shelf.volume.clone(), shelf.mount.clone()))).into_iter().collect()
    }
}
