//! `cluster.external`: somebody else's cluster, and the commands that make, upgrade and remove it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use rollproof_core::value::{LocalPath, Period};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct ExternalSpec {
    /// It need not exist until `set_up` has run. By default, kubectl's.
    pub kubeconfig: Option<LocalPath>,
    pub context: Option<String>,
    pub read_only: bool,
    /// Each is a program and its arguments.
    pub set_up: Vec<String>,
    pub upgrade: Vec<String>,
    pub tear_down: Vec<String>,
    /// For each command.
    #[serde(deserialize_with = "Period::positive")]
    pub timeout: Period,
}

impl Default for ExternalSpec {
    fn default() -> Self {
        let (kubeconfig, context, read_only, set_up, upgrade, tear_down) = Default::default();
        Self { kubeconfig, context, read_only, set_up, upgrade, tear_down, timeout: Period::secs(2 * 3600) }
    }
}
