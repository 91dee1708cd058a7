//! The steps that pause and close watches and renewals.

use anyhow::Result;
use async_trait::async_trait;

use rollproof_scenario::step::open::{Close, SetReading};

use super::PerformOnCluster;
use crate::context::ClusterContext;

#[async_trait(?Send)]
impl<const READS: bool> PerformOnCluster for SetReading<READS> {
    async fn perform(&self, ctx: &ClusterContext) -> Result<()> {
        ctx.runner.background.set_reading(&self.0, READS)
    }
}

#[async_trait(?Send)]
impl PerformOnCluster for Close {
    async fn perform(&self, ctx: &ClusterContext) -> Result<()> {
        ctx.runner.background.close(&self.0)
    }
}
