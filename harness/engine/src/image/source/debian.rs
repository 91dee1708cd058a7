//! Debian's builds of etcd.

use std::fs;

use anyhow::{Context, Result, ensure};

use rollproof_core::version::Version;

use super::Request;
use super::release::{Archive, Receipt};
use super::unpack::Format;
use crate::image::cache::cannot_write;
use crate::image::progress::DownloadBars;
use crate::image::{Package, apt, checksum};

pub async fn fetch(progress: &DownloadBars, suite: &str, request: &Request<'_>) -> Result<Receipt> {
    let package = if request.package == Package::EtcdTools { "etcd-client" } else { "etcd-server" };
    let wanted = request.version;
    let _spinner = progress.spinner(format!("downloading Debian {suite} {package} {wanted}"));
    let deb = apt::download(suite, package).await?;
    ensure!(upstream(&deb.version).as_ref() == Some(wanted), "its {package} is now {}, not {wanted}", deb.version);

    let sha256 = checksum::of_file(&deb.path).await?;
    let file = format!("{package}.deb");
    let path = request.folder.join(&file);
    fs::copy(&deb.path, &path).with_context(|| cannot_write(&path))?;
    let origin = format!("Debian {suite} {package} {}", deb.version);
    Ok(Receipt { origin, archives: vec![Archive { file, sha256, format: Format::Deb }] })
}

/// The middle of `EPOCH:UPSTREAM-REVISION`.
fn upstream(debian: &str) -> Option<Version> {
    let without_epoch = debian.split_once(':').map_or(debian, |(_, rest)| rest);
    without_epoch.rsplit_once('-').map_or(without_epoch, |(upstream, _)| upstream).parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn packaging_details_are_not_part_of_the_version() {
        for debian in ["3.4.23-4+b4", "1:3.4.23+dfsg-1", "3.4.23-4~bpo12+1"] {
            assert_eq!(upstream(debian), Some(Version::new(3, 4, 23)), "{debian}");
        }
        assert_ne!(upstream("3.4.23~rc1-1"), Some(Version::new(3, 4, 23)));
    }
}
