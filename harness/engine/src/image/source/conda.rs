//! The catalogue's pinned conda-forge packages.

use std::path::PathBuf;

use anyhow::Result;
use rattler_conda_types::ChannelConfig;
use reqwest::Url;

use rollproof_core::catalogue::Pin;

use super::release::{Archive, Receipt};
use super::unpack::Format;
use super::{Request, Site, Sites, below};
use crate::image::download::Downloader;

pub const CHANNEL: &str = "conda-forge";
/// The processor that the pins are for, and conda's name for that platform.
pub const ARCHITECTURE: &str = "amd64";
const PLATFORM: &str = "linux-64";

pub fn channel_url() -> Url {
    below(&ChannelConfig::default_with_root_dir(PathBuf::new()).channel_alias, CHANNEL)
}

pub async fn fetch(downloader: &Downloader, sites: &Sites, pin: &Pin, request: &Request<'_>) -> Result<Receipt> {
    // A package's file is called NAME-VERSION-BUILD.
    let name = pin.file.rsplitn(3, '-').last().unwrap_or(&pin.file);
    let origin = format!("{CHANNEL} {name} {}", request.version);
    let url = sites.url(Site::Conda, &format!("{PLATFORM}/{}", pin.file));
    downloader.file(&url, &pin.sha256, &request.folder.join(&pin.file), &origin).await?;
    let format = if pin.file.ends_with(".conda") { Format::Conda } else { Format::TarBz2 };
    Ok(Receipt { origin, archives: vec![Archive { file: pin.file.clone(), sha256: pin.sha256.clone(), format }] })
}
