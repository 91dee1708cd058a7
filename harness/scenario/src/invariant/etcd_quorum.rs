//! `etcd-quorum`: etcd is never without a leader for longer than `within`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use rollproof_core::value::Period;

use super::InvariantSettings;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct EtcdQuorum {
    pub within: Period,
    /// How many later terms may have a leader. With 0, the leader must not change. By default, any number.
    pub max_elections: Option<usize>,
}

impl Default for EtcdQuorum {
    fn default() -> Self {
        Self { within: Period::secs(10), max_elections: None }
    }
}

impl InvariantSettings for EtcdQuorum {}
