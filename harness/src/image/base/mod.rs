//! The one image that native nodes run, built on first use.

mod bootstrap;
mod dockerfile;

use anyhow::{Context, Result, bail, ensure};
use testcontainers::bollard::Docker;

use super::cache::Cache;
use super::checksum::short_digest;
use super::helper::is_not_found;
use super::progress::Progress;

const REPOSITORY: &str = "rollproof-base";
const PACKAGES: &str = include_str!("../../../../images/base/packages.txt");

pub struct BaseImage<'a> {
    pub docker: &'a Docker,
    pub cache: &'a Cache,
    pub progress: &'a Progress,
}

impl BaseImage<'_> {
    pub async fn present(&self) -> Result<bool> {
        has_image(self.docker, &name()).await
    }

    /// Returns the image's `name:tag`.
    pub async fn ensure(&self) -> Result<String> {
        if !self.present().await? {
            let _lock = self.cache.lock(REPOSITORY).await?;
            if !self.present().await? {
                self.build().await?;
                ensure!(self.present().await?, "the engine lost {} as soon as it was built; see its log", name());
            }
        }
        Ok(name())
    }

    async fn build(&self) -> Result<()> {
        let name = name();
        let _spinner = self.progress.spinner(format!("building the base image {name} (needed only once)"));
        let Err(from_registry) = dockerfile::build(self.docker, &name).await else { return Ok(()) };
        tracing::debug!("building from Debian's packages instead: {from_registry:#}");
        let Err(from_packages) = bootstrap::build(self.docker, &name).await else { return Ok(()) };
        let parent = dockerfile::PARENT;
        bail!(
            "cannot build the base image:\n  - from {parent}: {from_registry:#}\n  \
             - from Debian's packages: {from_packages:#}\n\
             Make `docker pull {parent}` work, or install mmdebstrap and debian-archive-keyring. \
             ROLLPROOF_DEBIAN_MIRROR chooses another mirror."
        )
    }
}

/// The tag changes with the recipe, so an outdated image is never used.
fn name() -> String {
    let recipe = packages().chain([dockerfile::TEXT]).chain(bootstrap::OPTIONS);
    format!("{REPOSITORY}:{}", short_digest(recipe))
}

fn packages() -> impl Iterator<Item = &'static str> {
    PACKAGES.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'))
}

async fn has_image(docker: &Docker, name: &str) -> Result<bool> {
    match docker.inspect_image(name).await {
        Ok(_) => Ok(true),
        Err(error) if is_not_found(&error) => Ok(false),
        Err(error) => Err(error).with_context(|| format!("cannot ask the engine for the image {name}")),
    }
}
