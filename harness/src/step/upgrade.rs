//! The `upgrade` step, with its faults.

use anyhow::Result;
use async_trait::async_trait;

use super::trigger::{Scope, beside};
use super::{Act, Cue, Step};
use crate::plan::Walk;
use crate::rollout;
use crate::scenario::Upgrade;
use crate::yaml::At;

#[async_trait(?Send)]
impl Act for Upgrade {
    fn review(&self, walk: &mut Walk) {
        walk.upgrade(self);
        let was_loose = std::mem::replace(&mut walk.loose, true);
        self.faults.iter().for_each(|trigger| trigger.review(trigger.at, Some(self), walk));
        walk.loose = was_loose;
    }

    fn parts(&self) -> Vec<&At<Step>> {
        self.faults.iter().flat_map(|trigger| &trigger.steps).collect()
    }

    async fn perform(&self, cue: &Cue) -> Result<()> {
        cue.director.after_rollout(beside(&self.faults, cue, Scope::Rollout, rollout::upgrade(cue, self)).await?)
    }
}
