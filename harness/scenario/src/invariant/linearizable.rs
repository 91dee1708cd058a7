//! `linearizable`: the reads, writes and transactions on etcd have a legal order.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{InvariantSettings, Observation};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Linearizable {}

impl InvariantSettings for Linearizable {
    fn can_recover(&self) -> bool {
        false
    }

    fn observation(&self) -> Option<Observation<'_>> {
        Some(Observation::Transactions)
    }
}
