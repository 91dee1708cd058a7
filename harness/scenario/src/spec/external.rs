//! `cluster.external`: a cluster that rollproof does not run, and the commands that make, upgrade and remove it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use rollproof_core::value::{LocalPath, Period};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct ExternalSpec {
    /// It is read after `setUp` has run. By default, kubectl's.
    pub kubeconfig: Option<LocalPath>,
    /// By default, the current one.
    pub context: Option<String>,
    /// Write nothing to the cluster.
    pub read_only: bool,
    /// A program and its arguments, run first. If it fails, the exit code is 4.
    pub set_up: Vec<String>,
    /// Run at each `upgrade` step.
    pub upgrade: Vec<String>,
    /// `upgrade` is meant to change nothing that rollproof can see. Without this, such a run is inconclusive.
    pub allow_no_change: bool,
    /// Run last, even after a failure or Ctrl-C, unless the run has `--keep`. If it fails, the run does not hold.
    pub tear_down: Vec<String>,
    /// For each command. For `upgrade`, it includes the wait for the new version.
    #[serde(deserialize_with = "Period::positive")]
    pub timeout: Period,
}

impl Default for ExternalSpec {
    fn default() -> Self {
        let (kubeconfig, context, read_only, set_up, upgrade, allow_no_change, tear_down) = Default::default();
        Self {
            kubeconfig,
            context,
            read_only,
            set_up,
            upgrade,
            allow_no_change,
            tear_down,
            timeout: Period::secs(2 * 3600),
        }
    }
}
