//! The `unseal` step.

use anyhow::{Context, Result};
use async_trait::async_trait;

use rollproof_agent::wait::until;
use rollproof_scenario::step::unseal::Unseal;

use super::PerformOnCluster;
use crate::context::ClusterContext;

#[async_trait(?Send)]
impl PerformOnCluster for Unseal {
    async fn perform(&self, ctx: &ClusterContext) -> Result<()> {
        let vault = &ctx.cluster.vault;
        until(self.timeout.0, || vault.unseal()).await.context("cannot unseal Vault")
    }
}
