//! The `unseal` step.

use anyhow::{Context, Result};
use async_trait::async_trait;

use rollproof_agent::wait::until;
use rollproof_scenario::step::unseal::Unseal;

use super::Act;
use crate::context::Cue;

#[async_trait(?Send)]
impl Act for Unseal {
    async fn perform(&self, cue: &Cue) -> Result<()> {
        let vault = &cue.cluster.vault;
        until(self.timeout.0, || vault.unseal()).await.context("cannot unseal Vault")
    }
}
