//! The projects' own release downloads, checked against the checksums published beside them.

use anyhow::{Context, Result};

use rollproof_core::catalogue;
use rollproof_core::version::Version;

use super::release::{Archive, Receipt};
use super::unpack::Format;
use super::{Request, Site, Sites};
use crate::image::download::Downloader;
use crate::image::{Package, architecture};

pub const ORIGIN: &str = "official release";

/// One file of a release.
pub struct Asset {
    site: Site,
    folder: String,
    file: String,
    /// The file beside it that has its checksum.
    checksums: String,
    pinned: Option<String>,
    format: Format,
}

impl Asset {
    pub fn all_of(package: Package, version: &Version) -> Vec<Self> {
        let architecture = architecture();
        let Some(site) = Site::of(package) else { return Vec::new() };
        let asset = |folder, file, checksums, format| Self { site, folder, file, checksums, pinned: None, format };
        match site {
            Site::Etcd => {
                let file = format!("etcd-v{version}-linux-{architecture}.tar.gz");
                let pinned = catalogue::etcd(version).and_then(|release| release.official.get(architecture)).cloned();
                vec![Self { pinned, ..asset(format!("v{version}"), file, "SHA256SUMS".into(), Format::TarGz) }]
            }
            Site::Vault => {
                let file = format!("vault_{version}_linux_{architecture}.zip");
                vec![asset(version.to_string(), file, format!("vault_{version}_SHA256SUMS"), Format::Zip)]
            }
            Site::Containerd => {
                let file = format!("containerd-static-{version}-linux-{architecture}.tar.gz");
                vec![asset(format!("v{version}"), file.clone(), format!("{file}.sha256sum"), Format::TarGz)]
            }
            _ => {
                let folder = format!("v{version}/bin/linux/{architecture}");
                let binary =
                    |name: &&str| asset(folder.clone(), name.to_string(), format!("{name}.sha256"), Format::Binary);
                package.binaries().iter().map(binary).collect()
            }
        }
    }

    pub async fn published_checksum(&self, downloader: &Downloader, sites: &Sites) -> Result<String> {
        let Self { site, folder, file, checksums, .. } = self;
        let published = downloader.text(&sites.url(*site, &format!("{folder}/{checksums}"))).await?;
        checksum_for(file, &published).with_context(|| format!("{checksums} has no checksum of {file}"))
    }
}

pub async fn fetch(downloader: &Downloader, sites: &Sites, request: &Request<'_>) -> Result<Receipt> {
    let mut archives = Vec::new();
    for asset in Asset::all_of(request.package, request.version) {
        let sha256 = match asset.pinned.clone() {
            Some(pinned) => pinned,
            None => asset.published_checksum(downloader, sites).await?,
        };
        let Asset { site, folder, file, format, .. } = asset;
        let title = format!("{file} ({ORIGIN} {})", request.version);
        downloader
            .file(&sites.url(site, &format!("{folder}/{file}")), &sha256, &request.folder.join(&file), &title)
            .await?;
        archives.push(Archive { file, sha256, format });
    }
    anyhow::ensure!(!archives.is_empty(), "rollproof knows of none");
    Ok(Receipt { origin: format!("{ORIGIN} {} {}", request.package, request.version), archives })
}

/// Reads a bare checksum, or the output of `sha256sum`.
fn checksum_for(file: &str, published: &str) -> Option<String> {
    published.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        let sum = words.next().filter(|sum| sum.len() == 64 && sum.bytes().all(|byte| byte.is_ascii_hexdigit()))?;
        let is_for_file = words.next().is_none_or(|name| name.rsplit(['/', '*']).next() == Some(file));
        is_for_file.then(|| sum.to_ascii_lowercase())
    })
}
