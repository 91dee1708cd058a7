//! What a hunt's or a gate's saved finding says of how far it got.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CampaignProgress {
    pub first_seed: u64,
    /// Set in every save but the last, since a process that is killed cannot say so.
    pub interrupted: bool,
}

impl CampaignProgress {
    pub const UNFINISHED: &str = "Interrupted, or still running (--resume goes on)";
}
