//! Where releases come from, in order: the cache, the catalogue's source, the project's own downloads.

mod cluster_api;
mod conda;
mod debian;
mod newest;
mod official;
mod release;
mod site;
#[cfg(test)]
mod test_server;
#[cfg(test)]
mod tests;
mod unpack;

use std::fmt;
use std::path::Path;

use anyhow::{Result, bail};

use rollproof_core::catalogue::{self, Pin};
use rollproof_core::version::{Product, Version};

use super::cache::Cache;
use super::checksum::WrongChecksum;
use super::download::Downloader;
use super::progress::DownloadBars;
use super::{Package, architecture};
use release::Receipt;
use site::{Site, Sites, below};

pub use release::Release;

enum Source<'a> {
    Conda(&'a Pin),
    Debian { suite: &'a str },
    Official,
}

impl fmt::Display for Source<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Conda(_) => f.write_str(conda::CHANNEL),
            Self::Debian { suite } => write!(f, "Debian {suite}"),
            Self::Official => f.write_str(official::ORIGIN),
        }
    }
}

/// A release that the cache lacks.
struct Request<'a> {
    package: Package,
    version: &'a Version,
    /// Where its archives go. It is locked.
    folder: &'a Path,
}

pub struct Sources {
    cache: Cache,
    progress: DownloadBars,
    sites: Sites,
}

impl Sources {
    pub fn from_environment(cache: Cache, progress: DownloadBars) -> Result<Self> {
        Ok(Self { cache, progress, sites: Sites::from_environment()? })
    }

    /// The release's archives in the cache, freshly verified.
    pub async fn obtain(&self, package: Package, version: &Version) -> Result<Release> {
        self.obtain_from(&sources_of(package, version), package, version).await
    }

    async fn obtain_from(&self, sources: &[Source<'_>], package: Package, version: &Version) -> Result<Release> {
        let name = folder_name(package, version);
        let _lock = self.cache.lock(&name).await?;
        let folder = self.cache.folder("releases")?.join(&name);
        if let Some(release) = Release::verified(package, &folder).await {
            return Ok(release);
        }
        self.cache.folder(&folder)?;
        let fetched = self.first_to_answer(sources, &Request { package, version, folder: &folder }).await;
        if fetched.is_err() {
            // Succeeds only if nothing came that a later run could resume.
            let _ = std::fs::remove_dir(&folder);
        }
        Release::record(package, &folder, fetched?)
    }

    async fn first_to_answer(&self, sources: &[Source<'_>], request: &Request<'_>) -> Result<Receipt> {
        let Request { package, version, .. } = request;
        let downloader = Downloader::new(self.progress.clone());
        let mut causes = String::new();
        for source in sources {
            let fetched = match source {
                Source::Conda(pin) => conda::fetch(&downloader, &self.sites, pin, request).await,
                Source::Debian { suite } => debian::fetch(&self.progress, suite, request).await,
                Source::Official => official::fetch(&downloader, &self.sites, request).await,
            };
            match fetched {
                Ok(receipt) => return Ok(receipt),
                Err(error) if error.is::<WrongChecksum>() => return Err(error),
                Err(error) => {
                    tracing::debug!("no {package} {version} from {source}: {error:#}");
                    causes.push_str(&format!("  - {source}: {error:#}\n"));
                }
            }
        }
        let product = package.product().map_or(package.to_string(), |product| product.to_string());
        let mirror = Site::of(*package).map(|site| format!("set {} to a mirror, or ", site.variable()));
        bail!(
            "cannot get {product} {version} ({}):\n{causes}\
             Check that this version exists and that the network or proxy works. \
             You can also {}give the path of your own build.",
            package.required_binaries().join(", "),
            mirror.unwrap_or_default(),
        )
    }
}

fn folder_name(package: Package, version: &Version) -> String {
    format!("{package}-{version}-{}", architecture())
}

/// The catalogue's package for this processor, if it has one.
pub fn pin(package: Package, version: &Version) -> Option<&'static Pin> {
    if architecture() != conda::ARCHITECTURE {
        return None;
    }
    match package {
        Package::ControlPlane => Some(&catalogue::kubernetes(version)?.server),
        Package::Node => catalogue::kubernetes(version)?.node.as_ref(),
        Package::Kubectl => catalogue::kubernetes(version)?.client.as_ref(),
        Package::Etcd | Package::EtcdTools => catalogue::etcd(version)?.conda.as_ref(),
        Package::Vault => catalogue::vault().find(|release| release.version == *version).map(|release| &release.conda),
        Package::Containerd | Package::K3s => None,
    }
}

fn sources_of(package: Package, version: &Version) -> Vec<Source<'static>> {
    let conda = pin(package, version).map(Source::Conda);
    let etcd = catalogue::etcd(version).filter(|_| package.product() == Some(Product::Etcd));
    let debian = etcd.and_then(|release| release.debian.as_deref()).map(|suite| Source::Debian { suite });
    [conda, debian, Some(Source::Official)].into_iter().flatten().collect()
}
