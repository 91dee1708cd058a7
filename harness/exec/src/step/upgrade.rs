//! Performs the `upgrade` step, with its faults.

use anyhow::Result;
use async_trait::async_trait;

use rollproof_scenario::step::Upgrade;

use super::Perform;
use super::trigger::{Scope, with_triggers};
use crate::context::StepContext;

#[async_trait(?Send)]
impl Perform for Upgrade {
    async fn perform(&self, ctx: &StepContext) -> Result<()> {
        ctx.runner.after_rollout(
            with_triggers(&self.faults, ctx, Scope::Rollout, ctx.runner.rollouts.upgrade(ctx, self)).await?,
        )
    }
}
