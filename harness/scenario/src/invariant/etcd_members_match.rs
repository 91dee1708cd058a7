//! `etcd-members-match`: etcd's member list, the live nodes and each apiserver's `--etcd-servers` agree.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use rollproof_core::value::Period;

use super::{InvariantSettings, Observation};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct EtcdMembersMatch {
    #[serde(default = "Period::of_secs::<60>")]
    pub within: Period,
}

impl InvariantSettings for EtcdMembersMatch {
    fn observation(&self) -> Option<Observation<'_>> {
        Some(Observation::Members)
    }
}
