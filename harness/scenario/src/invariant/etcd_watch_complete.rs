//! `etcd-watch-complete`: a watch gives each event from its start once and in order, with honest progress marks, or is
//! cancelled as compacted.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use rollproof_core::value::Period;

use super::{InvariantSettings, Observation};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct EtcdWatchComplete {
    /// How long a watch that is being read may lag behind its member.
    #[serde(default = "Period::of_secs::<20>")]
    pub within: Period,
}

impl InvariantSettings for EtcdWatchComplete {
    fn can_recover(&self) -> bool {
        false
    }

    fn observation(&self) -> Option<Observation<'_>> {
        Some(Observation::EtcdWatches)
    }
}
