//! `etcd-consistent`: members agree on data and membership, and the revision never falls.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use rollproof_core::value::Period;

use super::{InvariantSettings, Observation};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct EtcdConsistent {
    /// How long a member that has a leader may be behind, or list other members.
    #[serde(default = "Period::of_secs::<30>")]
    pub within: Period,
}

impl InvariantSettings for EtcdConsistent {
    fn can_recover(&self) -> bool {
        false
    }

    fn observation(&self) -> Option<Observation<'_>> {
        Some(Observation::Replicas)
    }
}
