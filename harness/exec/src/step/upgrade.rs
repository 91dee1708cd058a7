//! Performs the `upgrade` step, with its faults.

use anyhow::Result;
use async_trait::async_trait;

use rollproof_scenario::step::Upgrade;

use super::trigger::{Scope, beside};
use super::{Act, Cue};
use crate::rollout;

#[async_trait(?Send)]
impl Act for Upgrade {
    async fn perform(&self, cue: &Cue) -> Result<()> {
        cue.director.after_rollout(beside(&self.faults, cue, Scope::Rollout, rollout::upgrade(cue, self)).await?)
    }
}
