//! The `unseal` step.

use anyhow::{Context, Result};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Act, Cue};
use crate::plan::Walk;
use crate::value::Period;
use crate::wait::until;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Unseal {
    /// Vault may be starting.
    #[serde(default = "Period::of_secs::<60>", deserialize_with = "Period::positive")]
    timeout: Period,
}

#[async_trait(?Send)]
impl Act for Unseal {
    fn review(&self, walk: &mut Walk) {
        walk.vault();
    }

    async fn perform(&self, cue: &Cue) -> Result<()> {
        let vault = cue.cluster.vault();
        until(self.timeout.0, || vault.unseal()).await.context("cannot unseal Vault")
    }
}
