//! A release in the cache: its archives, and a receipt that says what they are.

use std::collections::BTreeSet;
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

use super::unpack::{self, Format, Visit};
use crate::image::cache::cannot_write;
use crate::image::{Package, checksum};

/// Written once every archive is there. One that is cut short does not parse, and so counts as missing.
const RECEIPT: &str = "receipt.json";

/// Lets a later run verify the archives without asking their source.
#[derive(Debug, Serialize, Deserialize)]
pub struct Receipt {
    pub origin: String,
    pub archives: Vec<Archive>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Archive {
    pub file: String,
    pub sha256: String,
    pub format: Format,
}

#[derive(Debug)]
pub struct Release {
    package: Package,
    folder: PathBuf,
    receipt: Receipt,
}

impl Release {
    /// `None` unless `folder` holds a receipt and everything on it, undamaged.
    pub(super) async fn verified(package: Package, folder: &Path) -> Option<Self> {
        let receipt: Receipt = serde_json::from_slice(&fs::read(folder.join(RECEIPT)).ok()?).ok()?;
        for archive in &receipt.archives {
            let path = folder.join(&archive.file);
            if !checksum::matches(&path, &archive.sha256).await {
                tracing::warn!("{} is missing or damaged, and will be fetched again", path.display());
                return None;
            }
        }
        Some(Self { package, folder: folder.to_owned(), receipt })
    }

    pub(super) fn is_recorded(folder: &Path) -> bool {
        folder.join(RECEIPT).is_file()
    }

    /// Also deletes whatever a source that failed midway left in `folder`.
    pub(super) fn record(package: Package, folder: &Path, receipt: Receipt) -> Result<Self> {
        let write = || -> Result<()> {
            for entry in fs::read_dir(folder)? {
                let entry = entry?;
                if !receipt.archives.iter().any(|archive| entry.file_name() == *archive.file) {
                    fs::remove_file(entry.path())?;
                }
            }
            Ok(fs::write(folder.join(RECEIPT), serde_json::to_vec_pretty(&receipt)?)?)
        };
        write().with_context(|| cannot_write(folder))?;
        Ok(Self { package, folder: folder.to_owned(), receipt })
    }

    pub fn origin(&self) -> &str {
        &self.receipt.origin
    }

    /// Hands each of the package's binaries to `visit`, and returns their names. Blocks.
    pub fn unpack(&self, visit: &mut Visit<'_>) -> Result<BTreeSet<String>> {
        let mut found = BTreeSet::new();
        let mut visit_wanted = |name: &str, size: u64, binary: &mut dyn Read| {
            let wanted = self.package.binaries().contains(&name) && found.insert(name.to_owned());
            if wanted { visit(name, size, binary) } else { Ok(()) }
        };
        for archive in &self.receipt.archives {
            let path = self.folder.join(&archive.file);
            unpack::programs(&path, archive.format, &mut visit_wanted)
                .with_context(|| format!("cannot unpack {}", path.display()))?;
        }
        if let Some(missing) = self.package.required_binaries().iter().find(|name| !found.contains(**name)) {
            bail!("{} (in {}) has no {missing}; choose another version", self.origin(), self.folder.display());
        }
        Ok(found)
    }
}
