//! The images that native nodes run, each built on first use.

mod bootstrap;
mod dockerfile;

use anyhow::{Context, Result, bail, ensure};
use bollard::Docker;

use super::cache::Cache;
use super::checksum::short_digest;
use super::helper::is_not_found;
use super::progress::DownloadBars;

/// Debian trixie with some packages.
#[derive(Clone, Copy)]
pub struct Recipe {
    pub repository: &'static str,
    /// One a line.
    packages: &'static str,
}

impl Recipe {
    pub const BASE: Self =
        Self { repository: "rollproof-base", packages: include_str!("../../../../../images/base/packages.txt") };
    pub const DATABASE: Self = Self {
        repository: "rollproof-database",
        packages: include_str!("../../../../../images/database/packages.txt"),
    };

    pub const KIND: Self =
        Self { repository: "rollproof-kind-base", packages: include_str!("../../../../../images/kind/packages.txt") };

    pub const ALL: [Self; 3] = [Self::BASE, Self::DATABASE, Self::KIND];

    /// The tag changes with the recipe, so an outdated image is never used.
    pub fn name(self) -> String {
        let recipe = self.packages().chain([dockerfile::TEXT]).chain(bootstrap::OPTIONS);
        format!("{}:{}", self.repository, short_digest(recipe))
    }

    fn packages(self) -> impl Iterator<Item = &'static str> {
        self.packages.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'))
    }
}

pub struct BaseImage<'a> {
    pub recipe: Recipe,
    pub docker: &'a Docker,
    pub cache: &'a Cache,
    pub progress: &'a DownloadBars,
}

impl BaseImage<'_> {
    pub async fn present(&self) -> Result<bool> {
        has_image(self.docker, &self.recipe.name()).await
    }

    /// Returns the image's `name:tag`.
    pub async fn ensure(&self) -> Result<String> {
        let name = self.recipe.name();
        if !self.present().await? {
            let _lock = self.cache.lock(self.recipe.repository).await?;
            if !self.present().await? {
                self.build(&name).await?;
                ensure!(self.present().await?, "the engine lost {name} as soon as it was built; see its log");
            }
        }
        Ok(name)
    }

    async fn build(&self, name: &str) -> Result<()> {
        let _spinner = self.progress.spinner(format!("building the image {name} (needed only once)"));
        let Err(from_registry) = dockerfile::build(self.docker, self.recipe).await else { return Ok(()) };
        tracing::debug!("building from Debian's packages instead: {from_registry:#}");
        let Err(from_packages) = bootstrap::build(self.docker, self.recipe).await else { return Ok(()) };
        let parent = dockerfile::PARENT;
        bail!(
            "cannot build the image {name}:\n  - from {parent}: {from_registry:#}\n  \
             - from Debian's packages: {from_packages:#}\n\
             Make `docker pull {parent}` work, or install mmdebstrap and debian-archive-keyring. \
             ROLLPROOF_DEBIAN_MIRROR chooses another mirror."
        )
    }
}

pub async fn has_image(docker: &Docker, name: &str) -> Result<bool> {
    match docker.inspect_image(name).await {
        Ok(_) => Ok(true),
        Err(error) if is_not_found(&error) => Ok(false),
        Err(error) => Err(error).with_context(|| format!("cannot ask the engine for the image {name}")),
    }
}
