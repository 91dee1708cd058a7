//! Names and labels of the volumes that outlive a run.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;

/// On every binary volume. Its value is the volume's family.
pub const CACHE_LABEL: &str = "rollproof.cache";

/// A cache volume, and the path at which a container must mount it, read-only.
#[derive(Clone, Debug)]
pub struct BinaryVolume {
    pub name: String,
    pub mount: String,
}

/// A binary volume's place in the cache.
#[derive(Clone, Debug)]
pub struct CacheEntry {
    pub volume: BinaryVolume,
    /// Shared by volumes that replace each other, such as successive builds at one path.
    pub family: String,
}

impl CacheEntry {
    /// `digest` must change whenever the contents would.
    pub fn new(family: String, digest: &str) -> Self {
        let name = format!("rollproof-{family}-{digest}");
        Self { volume: BinaryVolume { name, mount: format!("/opt/rollproof/{family}") }, family }
    }

    /// The lock to hold while filling it. Other versions of rollproof share the cache, so the name must not change.
    pub fn lock_name(&self) -> String {
        format!("shelf-{}", self.family)
    }
}

/// Tells a file from an earlier one at the same path, without reading it.
pub fn fingerprint(file: &Metadata) -> String {
    format!("{} {}.{} {}", file.len(), file.mtime(), file.mtime_nsec(), file.ino())
}
