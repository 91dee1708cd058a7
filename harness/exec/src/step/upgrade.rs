//! Performs the `upgrade` step, with its faults.

use anyhow::Result;
use async_trait::async_trait;

use rollproof_scenario::step::Upgrade;

use super::BaseAct;
use super::trigger::{Scope, beside};
use crate::context::BaseCue;

#[async_trait(?Send)]
impl BaseAct for Upgrade {
    async fn perform(&self, cue: &BaseCue) -> Result<()> {
        cue.director
            .after_rollout(beside(&self.faults, cue, Scope::Rollout, cue.director.rollouts.upgrade(cue, self)).await?)
    }
}
