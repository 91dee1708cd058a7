//! Asks a project's site which releases it has.

use anyhow::{Context, Result, bail};

use rollproof_core::catalogue;
use rollproof_core::version::{Minor, Product, Version};

use super::official::Asset;
use super::release::Release;
use super::{Site, Sources, folder_name};
use crate::image::Package;
use crate::image::download::Downloader;

/// A tag is pushed before its release is published.
const NEWEST_TAGS_TRIED: usize = 3;

impl Sources {
    pub async fn newest_patch(&self, minor: Minor) -> Result<Version> {
        // With a listed patch to fall back on, a machine without a network is not kept waiting.
        let has_fallback = catalogue::newest_patch(minor.product(), minor).is_some();
        let downloader = if has_fallback { Downloader::impatient } else { Downloader::new }(self.progress.clone());
        let site = if minor.product() == Product::Etcd { Site::Etcd } else { Site::Kubernetes };
        let marker = self.sites.url(site, &format!("stable-{minor}.txt"));
        let found = match marker.as_str().split_once("/releases/download/").filter(|_| site == Site::Etcd) {
            Some((repository, _)) => self.newest_tag(&downloader, repository, minor).await,
            None => downloader.text(&marker).await.and_then(|text| {
                let version = text.parse::<Version>().ok().filter(|version| version.minor() == minor);
                version.with_context(|| format!("stable-{minor}.txt names no release of {minor}"))
            }),
        };
        found.with_context(|| {
            let (product, variable) = (minor.product(), site.variable());
            format!("cannot look up the newest {product} {minor}; name a full version, or set {variable} to a mirror")
        })
    }

    /// etcd publishes no such marker. Unlike GitHub's API, the list of a repository's refs has no rate limit.
    async fn newest_tag(&self, downloader: &Downloader, repository: &str, minor: Minor) -> Result<Version> {
        let refs = downloader.text(&format!("{repository}.git/info/refs?service=git-upload-pack").parse()?).await?;
        let tags = refs.lines().filter_map(|line| line.split_once(" refs/tags/")?.1.parse::<Version>().ok());
        let mut releases: Vec<_> =
            tags.filter(|tag| tag.minor() == minor && tag.clone().without_suffix() == *tag).collect();
        releases.sort();
        for release in releases.into_iter().rev().take(NEWEST_TAGS_TRIED) {
            if self.check_etcd(&release).await.is_ok() {
                return Ok(release);
            }
        }
        bail!("it has no published release")
    }

    /// Fails unless it is in the catalogue, in the cache, or on its site.
    pub async fn check_etcd(&self, version: &Version) -> Result<()> {
        let folder = self.cache.folder("releases")?.join(folder_name(Package::Etcd, version));
        if catalogue::etcd(version).is_none() && !Release::is_recorded(&folder) {
            for asset in Asset::all_of(Package::Etcd, version) {
                asset.published_checksum(&Downloader::impatient(self.progress.clone()), &self.sites).await?;
            }
        }
        Ok(())
    }
}
