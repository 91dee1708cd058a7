//! The steps that pause and close watches and renewals.

use anyhow::Result;
use async_trait::async_trait;

use rollproof_scenario::step::open::{Close, SetReading};

use super::Act;
use crate::context::Cue;

#[async_trait(?Send)]
impl<const READS: bool> Act for SetReading<READS> {
    async fn perform(&self, cue: &Cue) -> Result<()> {
        cue.director.open.set_reading(&self.0, READS)
    }
}

#[async_trait(?Send)]
impl Act for Close {
    async fn perform(&self, cue: &Cue) -> Result<()> {
        cue.director.open.close(&self.0)
    }
}
