//! Users' own programs: a binary goes in a volume, and an image is pulled if the engine lacks it.

use std::path::Path;

use anyhow::{Context, Result};
use bollard::Docker;

use super::checksum::short_digest;
use super::helper::is_not_found;
use super::progress::DownloadBars;
use super::pull::pull;
use super::volume::{BinaryVolume, CacheEntry, fingerprint};

/// A binary's name in its volume.
pub const NAME: &str = "program";

#[derive(Clone, Debug)]
pub enum Runnable {
    Mounted(BinaryVolume),
    Image { id: String, entrypoint: Vec<String>, arguments: Vec<String> },
}

pub fn entry(binary: &Path) -> Result<CacheEntry> {
    let metadata = std::fs::metadata(binary).with_context(|| format!("cannot read {}", binary.display()))?;
    let family = format!("program-{}", short_digest([binary.as_os_str().as_encoded_bytes()]));
    Ok(CacheEntry::new(family, &short_digest([fingerprint(&metadata)])))
}

pub async fn image(docker: &Docker, progress: &DownloadBars, name: &str) -> Result<Runnable> {
    if docker.inspect_image(name).await.is_err_and(|error| is_not_found(&error)) {
        let _spinner = progress.spinner(format!("pulling {name}"));
        pull(docker, name)
            .await
            .with_context(|| format!("the engine has no image {name}; build it, or `docker pull` it"))?;
    }
    let found = docker.inspect_image(name).await.with_context(|| format!("cannot use the image {name}"))?;
    let config = found.config.unwrap_or_default();
    Ok(Runnable::Image {
        id: found.id.with_context(|| format!("the image {name} has no id"))?,
        entrypoint: config.entrypoint.unwrap_or_default(),
        arguments: config.cmd.unwrap_or_default(),
    })
}
