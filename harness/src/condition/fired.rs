//! `fired`: a fault has its proof.

use anyhow::{Result, ensure};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Test;
use crate::plan::Walk;
use crate::step::{Cue, Step};
use crate::value::Name;
use crate::yaml::At;

/// The fault's `id`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Fired(At<Name>);

#[async_trait(?Send)]
impl Test for Fired {
    fn review(&self, walk: &mut Walk) {
        walk.step_id(&self.0, self.0.at, "fault", Step::is_fault);
    }

    async fn holds(&self, cue: &Cue) -> Result<()> {
        ensure!(cue.director.faults.has_fired(&self.0), "`{}` has not fired", self.0.value);
        Ok(())
    }
}
