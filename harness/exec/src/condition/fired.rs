//! `fired`: a fault has its proof.

use anyhow::Result;
use async_trait::async_trait;

use rollproof_scenario::condition::fired::Fired;

use super::{Evaluate, Unmet};
use crate::context::ClusterContext;

#[async_trait(?Send)]
impl Evaluate for Fired {
    async fn holds(&self, ctx: &ClusterContext) -> Result<()> {
        let has_fired = ctx.runner.faults.has_fired(&self.0);
        if has_fired { Ok(()) } else { Err(Unmet::by_answer(format!("`{}` has not fired", self.0.value)).into()) }
    }
}
