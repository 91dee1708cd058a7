//! `fired`: a fault has its proof.

use anyhow::Result;
use async_trait::async_trait;

use rollproof_scenario::condition::fired::Fired;

use super::{Test, Unmet};
use crate::context::Cue;

#[async_trait(?Send)]
impl Test for Fired {
    async fn holds(&self, cue: &Cue) -> Result<()> {
        let has_fired = cue.director.faults.has_fired(&self.0);
        if has_fired { Ok(()) } else { Err(Unmet(format!("`{}` has not fired", self.0.value)).into()) }
    }
}
