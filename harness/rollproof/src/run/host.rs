//! Whether the host can run a job.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, Result};

use rollproof_cluster::host::{Facility, Lack, lack_for_any_node, lack_for_releases};
use rollproof_engine::docker::Sandbox;
use rollproof_scenario::plan::LocalVersions;
use rollproof_scenario::validate::Needs;

use super::{Environment, new_id};

impl Environment {
    /// What has not been tried yet is tried in `sandbox`.
    pub async fn lack_for(&self, needs: &Needs, local: &LocalVersions, sandbox: &Arc<Sandbox>) -> Result<Option<Lack>> {
        if let Some(lack) =
            lack_for_any_node(sandbox.host()).or_else(|| lack_for_releases(needs, local, sandbox.host()))
        {
            return Ok(Some(lack));
        }
        let facilities = Facility::required_by(needs);
        if !facilities.iter().all(|facility| self.trials.is_tried(*facility)) {
            let images = self.images()?.prepare(&BTreeSet::new(), &BTreeSet::new(), &sandbox.ownership()).await?;
            self.trials.make(&facilities, sandbox, &images).await?;
        }
        Ok(self.trials.lack_among(&facilities))
    }

    /// For containers that belong to no run. They are removed however `work` ends.
    pub async fn in_sandbox<T>(&self, work: impl AsyncFnOnce(&Arc<Sandbox>) -> Result<T>) -> Result<T> {
        let sandbox = Sandbox::new(self.engine()?.clone(), new_id());
        let outcome = self.interrupt.run_until_cancelled(work(&sandbox)).await.context("interrupted").flatten();
        let removed = sandbox.remove().await;
        outcome.and_then(|value| removed.map(|()| value))
    }
}
