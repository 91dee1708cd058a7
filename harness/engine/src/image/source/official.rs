//! The projects' own release downloads, checked against the checksums published beside them.

use anyhow::{Context, Result};

use rollproof_core::version::Product;

use super::release::{Archive, Receipt};
use super::unpack::Format;
use super::{Request, Sites, below};
use crate::image::architecture;
use crate::image::download::Downloader;

pub const ORIGIN: &str = "official release";
pub const KUBERNETES_RELEASES: &str = "https://dl.k8s.io/release";
pub const ETCD_RELEASES: &str = "https://github.com/etcd-io/etcd/releases/download";

/// The environment variable that names a mirror of the product's downloads.
pub fn variable(product: Product) -> &'static str {
    match product {
        Product::Kubernetes => "ROLLPROOF_KUBERNETES_RELEASES",
        Product::Etcd => "ROLLPROOF_ETCD_RELEASES",
    }
}

pub async fn fetch(downloader: &Downloader, sites: &Sites, request: &Request<'_>) -> Result<Receipt> {
    let (version, architecture) = (request.version, architecture());
    let mut archives = Vec::new();
    let mut take = async |folder, file: String, checksums: String, format| -> Result<()> {
        let published = downloader.text(&below(&folder, &checksums)).await?;
        let sha256 =
            checksum_for(&file, &published).with_context(|| format!("{checksums} has no checksum of {file}"))?;
        let title = format!("{file} ({ORIGIN} {version})");
        downloader.file(&below(&folder, &file), &sha256, &request.folder.join(&file), &title).await?;
        archives.push(Archive { file, sha256, format });
        Ok(())
    };
    match request.package.product().context("rollproof knows of none")? {
        Product::Kubernetes => {
            let folder = below(&sites.kubernetes, &format!("v{version}/bin/linux/{architecture}"));
            for &binary in request.package.binaries() {
                take(folder.clone(), binary.to_owned(), format!("{binary}.sha256"), Format::Binary).await?;
            }
        }
        Product::Etcd => {
            let file = format!("etcd-v{version}-linux-{architecture}.tar.gz");
            take(below(&sites.etcd, &format!("v{version}")), file, "SHA256SUMS".to_owned(), Format::TarGz).await?;
        }
    }
    Ok(Receipt { origin: ORIGIN.to_owned(), archives })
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
