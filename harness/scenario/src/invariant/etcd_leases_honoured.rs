//! `etcd-leases-honoured`: a renewed lease does not expire, and an abandoned one does.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use rollproof_core::value::Period;

use super::{InvariantSettings, Observation};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct EtcdLeasesHonoured {
    /// How long an abandoned lease may outlive its time.
    #[serde(default = "Period::of_secs::<10>")]
    pub within: Period,
}

impl InvariantSettings for EtcdLeasesHonoured {
    fn can_recover(&self) -> bool {
        false
    }

    fn observation(&self) -> Option<Observation<'_>> {
        Some(Observation::EtcdLeases)
    }
}
