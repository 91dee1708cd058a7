//! Finds the stored runs that can stand for a gate's baseline.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::Result;

use rollproof_judge::report::{Finished, RunOutcome};
use rollproof_scenario::Mistakes;

use super::collection::Collection;
use super::fingerprint::Fingerprint;
use super::resume::{Resumption, has_completed};
use crate::run::{Environment, Job, RunFolder, VERSION};

pub struct StoredRuns(Vec<PathBuf>);

#[derive(Default)]
pub struct Matches {
    pub runs: Vec<Finished>,
    /// Runs under the same name, of another scenario, other builds or another release of rollproof.
    pub others: usize,
}

impl StoredRuns {
    /// The gate's own runs, in `out`, are never among them.
    pub fn under(folders: &[PathBuf], out: &Path) -> Result<Self, Mistakes> {
        let real_out = out.canonicalize().ok();
        let is_in_out = |folder: &&PathBuf| {
            folder.canonicalize().ok().zip(real_out.as_ref()).is_some_and(|(it, out)| it.starts_with(out))
        };
        if let Some(folder) = folders.iter().find(is_in_out) {
            return Err(Mistakes::one(format!(
                "--reuse {} is within --out, whose runs the gate replaces",
                folder.display()
            )));
        }
        let found =
            Collection::under(folders, Some(out)).map_err(|error| Mistakes::one(format!("--reuse: {error:#}")))?;
        Ok(Self(found.into_runs()))
    }

    /// `job_of` gives the baseline's job on a seed.
    pub async fn matching(
        &self,
        job_of: impl Fn(u64) -> Result<Job, Mistakes>,
        environment: &Environment,
    ) -> Result<Matches> {
        let (mut matches, mut seen) = (Matches::default(), HashSet::new());
        for folder in &self.0 {
            let Ok(run) = RunFolder::existing(folder).and_then(|folder| folder.open()) else { continue };
            let (Ok(job), result) = (job_of(run.run.seed), &run.result) else { continue };
            // Failures count wherever they were seen, or the baseline would look sounder than it is.
            let is_whole =
                has_completed(result) || matches!(result.outcome, RunOutcome::Violated | RunOutcome::NeverCameUp);
            if run.scenario.name != job.scenario.name || !is_whole {
                continue;
            }
            let (job, engine) = (environment.look_up(&job).await?.0, environment.engine.as_ref());
            let is_same = run.run.rollproof == VERSION
                && result.revision.is_none_or(|revision| !revision.scenario_edited)
                && Resumption::of(&job, engine).await?.could_tell(&run)
                && Fingerprint::of_run(&run)? == Fingerprint::of_job(&job, engine).await?;
            // A copy of a run is no second run, and a seed that draws shows only one draw however often it ran.
            let identity = if result.draws.is_empty() { run.run.id.clone() } else { run.run.seed.to_string() };
            if !is_same {
                matches.others += 1;
            } else if seen.insert(identity) {
                matches.runs.push(Finished { result: run.result, folder: folder.clone(), kept: None });
            }
        }
        Ok(matches)
    }
}
