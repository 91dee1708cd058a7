//! A kubectl on the host, for looking at a kept cluster.

use std::cmp::Reverse;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use anyhow::{Context, Result};

use rollproof_core::catalogue;
use rollproof_core::version::{Product, Version};

use super::Package;
use super::cache::{Cache, cannot_write, part_of};
use super::checksum::WrongChecksum;
use super::source::Sources;

pub async fn install(cache: &Cache, sources: &Sources, version: &Version) -> Result<PathBuf> {
    let error = match install_exactly(cache, sources, version).await {
        Ok(path) => return Ok(path),
        Err(error) => error,
    };
    let Some(nearest) = nearest_to(version).filter(|_| !error.is::<WrongChecksum>()) else { return Err(error) };
    tracing::info!("kubectl {version} cannot be had, so using {nearest}");
    install_exactly(cache, sources, &nearest).await.map_err(|_| error)
}

/// kubectl supports servers that are one minor older or newer. Among equals, the newest wins.
fn nearest_to(version: &Version) -> Option<Version> {
    let wanted = version.minor();
    let distance = |other: &Version| other.minor().1.abs_diff(wanted.1);
    catalogue::versions(Product::Kubernetes)
        .into_iter()
        .filter(|other| other != version && other.minor().0 == wanted.0 && distance(other) <= 1)
        .filter(|other| catalogue::kubernetes(other).is_some_and(|release| release.client.is_some()))
        .min_by_key(|other| (distance(other), Reverse(other.clone())))
}

async fn install_exactly(cache: &Cache, sources: &Sources, version: &Version) -> Result<PathBuf> {
    let name = format!("kubectl-{version}");
    let path = cache.folder("bin")?.join(&name);
    let lock = cache.lock(&name).await?;
    if path.is_file() {
        return Ok(path);
    }
    let release = sources.obtain(Package::Kubectl, version).await?;
    tokio::task::spawn_blocking(move || {
        // This thread runs on if the caller is dropped, so the lock goes with it.
        let _lock = lock;
        let part = part_of(&path);
        release.unpack(&mut |_, _, binary| {
            let file = File::options().write(true).create(true).truncate(true).mode(0o755).open(&part);
            let written = file.and_then(|mut file| io::copy(binary, &mut file).and_then(|_| file.sync_all()));
            written.with_context(|| cannot_write(&part))
        })?;
        fs::rename(&part, &path).with_context(|| cannot_write(&path))?;
        Ok(path)
    })
    .await?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_substitute_is_at_most_one_minor_away() {
        assert_eq!(nearest_to(&Version::new(1, 20, 1)), Some(Version::new(1, 20, 3)));
        assert_eq!(nearest_to(&Version::new(1, 26, 0)), Some(Version::new(1, 25, 3)));
        assert_eq!(nearest_to(&Version::new(1, 27, 0)), None);
    }
}
