//! `cluster.vault`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use rollproof_core::value::LocalPath;
use rollproof_core::version::{Build, Version};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename = "<short>", rename_all = "camelCase", deny_unknown_fields, default)]
#[schemars(rename = "VaultSpec", extend("x-short" = true))]
pub struct VaultSpec {
    /// One from the catalogue.
    version: Version,
    /// Your own Vault, instead of a version.
    binary: Option<LocalPath>,
    /// Whether a worker still has its certificate after a reboot.
    pub keep_certificates: bool,
}

impl Default for VaultSpec {
    fn default() -> Self {
        Self { version: Version::new(1, 21, 4), binary: None, keep_certificates: true }
    }
}

impl VaultSpec {
    pub fn build(&self) -> Build {
        self.binary.as_ref().map_or(Build::Release(self.version.clone()), |path| Build::Path(path.0.clone()))
    }
}
