//! Fills each binary volume once.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use rollproof_core::version::{Build, Version};

use super::agent::Agent;
use super::cache::Cache;
use super::checksum::short_digest;
use super::helper::Helper;
use super::local::{self, LocalBuild};
use super::progress::DownloadBars;
use super::source::{self, Sources};
use super::volume::CacheEntry;
use super::{CachedBuild, Package, architecture, program};

/// A wanted build, and the volume that it goes in.
pub struct WantedBuild {
    pub entry: CacheEntry,
    package: Package,
    build: Build,
    source: BuildSource,
}

enum BuildSource {
    Release(Version),
    Local(LocalBuild),
}

impl WantedBuild {
    /// Needs neither the network nor the engine.
    pub fn new(package: Package, build: &Build) -> Result<Self> {
        let (entry, source) = match build {
            Build::Release(version) => {
                let pinned = source::pin(package, version).map(|pin| pin.sha256.as_str());
                let digest = short_digest(package.binaries().iter().copied().chain([architecture()]).chain(pinned));
                (CacheEntry::new(format!("{package}-{version}"), &digest), BuildSource::Release(version.clone()))
            }
            Build::Path(path) => {
                let local = LocalBuild::find(package, path)?;
                let family = format!("{package}-local-{}", short_digest([path.as_os_str().as_encoded_bytes()]));
                (CacheEntry::new(family, &local.digest), BuildSource::Local(local))
            }
        };
        Ok(Self { entry, package, build: build.clone(), source })
    }
}

/// Kept in the volume itself, so that a filled volume needs nothing from the cache folder.
#[derive(Serialize, Deserialize)]
struct Inventory {
    version: Version,
    origin: String,
    binaries: BTreeSet<String>,
}

pub struct VolumeFiller<'a> {
    pub helper: &'a Helper<'a>,
    pub cache: &'a Cache,
    pub sources: &'a Sources,
    pub progress: &'a DownloadBars,
}

impl VolumeFiller<'_> {
    pub async fn package(&self, wanted: &WantedBuild) -> Result<CachedBuild> {
        let WantedBuild { entry, package, build, source } = wanted;
        let fill = async {
            match source {
                BuildSource::Release(version) => self.fill_with_release(entry, *package, version).await,
                BuildSource::Local(local) => {
                    let filled = self.fill_with_local(entry, local).await;
                    filled.with_context(|| format!("cannot use the build at {build}"))
                }
            }
        };
        let Inventory { version, origin, binaries } = self.once(entry, fill).await?;
        Ok(CachedBuild { build: build.clone(), volume: entry.volume.clone(), binaries, version, origin })
    }

    pub async fn agent(&self, agent: &Agent) -> Result<()> {
        let copy = agent.clone();
        self.once(&agent.entry, self.helper.upload(&agent.entry, move |contents| copy.write(contents))).await
    }

    pub async fn program(&self, entry: &CacheEntry, binary: PathBuf) -> Result<()> {
        self.once(entry, self.helper.upload(entry, move |contents| contents.add_file(program::NAME, &binary))).await
    }

    /// Returns what `fill` gave when the volume was filled, in this run or an earlier one.
    async fn once<T>(&self, entry: &CacheEntry, fill: impl Future<Output = Result<T>>) -> Result<T>
    where
        T: Serialize + DeserializeOwned,
    {
        if let Some(marker) = self.helper.marker(entry).await? {
            return Ok(marker);
        }
        let _lock = self.cache.lock(&entry.lock_name()).await?;
        if let Some(marker) = self.helper.marker(entry).await? {
            return Ok(marker);
        }
        let marker = fill.await?;
        self.helper.mark(entry, &marker).await?;
        self.helper.prune_family_of(entry).await;
        Ok(marker)
    }

    async fn fill_with_release(&self, entry: &CacheEntry, package: Package, version: &Version) -> Result<Inventory> {
        let release = self.sources.obtain(package, version).await?;
        let origin = release.origin().to_owned();
        let _spinner = self.progress.spinner(format!("unpacking {package} {version}"));
        let upload = self
            .helper
            .upload(entry, move |contents| release.unpack(&mut |name, size, binary| contents.add(name, size, binary)));
        Ok(Inventory { version: version.clone(), origin, binaries: upload.await? })
    }

    async fn fill_with_local(&self, entry: &CacheEntry, local: &LocalBuild) -> Result<Inventory> {
        let _spinner = self.progress.spinner(format!("copying the build at {}", local.path.display()));
        let copy = local.clone();
        let binaries = self.helper.upload(entry, move |contents| copy.write(contents)).await?;
        let command = local.version_command(&entry.volume.mount);
        let shown = command.join(" ");
        let output = self.helper.output_of(entry, command).await.with_context(|| {
            format!("`{shown}` failed in a container (is it built for linux/{} and Debian trixie?)", architecture())
        })?;
        Ok(Inventory { version: local::version_in(&output)?, origin: "local build".to_owned(), binaries })
    }
}
