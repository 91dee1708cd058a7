//! `fired`: a fault has its proof.

use anyhow::Result;
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Test, Unmet};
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
        let has_fired = cue.director.faults.has_fired(&self.0);
        if has_fired { Ok(()) } else { Err(Unmet(format!("`{}` has not fired", self.0.value)).into()) }
    }
}
