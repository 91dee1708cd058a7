//! SHA-256 of files, and short digests for names.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::Path;

use anyhow::{Context, Result};
use sha2::{Digest, Sha256};

/// A source answered, but not with what was pinned or published. No other source is tried after this.
#[derive(Debug, thiserror::Error)]
#[error(
    "{url} has the wrong checksum (SHA-256 {found}, expected {expected}) and was thrown away; \
     check any mirror or proxy between you and that server"
)]
pub struct WrongChecksum {
    pub url: String,
    pub expected: String,
    pub found: String,
}

pub async fn of_file(path: &Path) -> Result<String> {
    let owned = path.to_owned();
    let hash = move || -> io::Result<String> {
        let mut reader = BufReader::with_capacity(1 << 20, File::open(owned)?);
        let mut hasher = Sha256::new();
        loop {
            let chunk = reader.fill_buf()?;
            if chunk.is_empty() {
                return Ok(hex::encode(hasher.finalize()));
            }
            hasher.update(chunk);
            let length = chunk.len();
            reader.consume(length);
        }
    };
    tokio::task::spawn_blocking(hash).await?.with_context(|| format!("cannot read {}", path.display()))
}

/// False also for a file that is missing or cannot be read.
pub async fn matches(path: &Path, sha256: &str) -> bool {
    of_file(path).await.is_ok_and(|found| found == sha256)
}

/// Twelve hex digits that change whenever any of `parts` does.
pub fn short_digest(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> String {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update(part);
        hasher.update([0]);
    }
    hex::encode(&hasher.finalize()[..6])
}
