//! Finds what an earlier process has already learnt about a job.

use std::path::Path;

use anyhow::Result;

use rollproof_cluster::secret::has_placeholder;
use rollproof_core::history::{Ending, Event, Input};
use rollproof_engine::docker::Engine;
use rollproof_exec::external;
use rollproof_judge::report::{Finished, RunOutcome, RunRecord, RunResult};

use crate::run::files::earlier_folders;
use crate::run::{Job, RunFolder, Stored, inputs};

/// All that makes a run one of this very job.
pub struct Resumption {
    seed: u64,
    scenario: String,
    inputs: Vec<Input>,
    /// Of an external cluster that is there already.
    server: Option<String>,
    /// Placeholders are numbered, so two values look alike.
    has_hidden_setting: bool,
}

pub fn has_completed(result: &RunResult) -> bool {
    result.ending == Some(Ending::Completed)
}

impl Resumption {
    /// Of a job that has been looked up.
    pub async fn of(job: &Job, engine: Option<&Engine>) -> Result<Self> {
        let stored = Stored::of(job)?;
        let existing = job.scenario.cluster.external.as_ref().filter(|spec| spec.set_up.is_empty());
        Ok(Self {
            seed: job.seed,
            scenario: stored.scenario()?.to_yaml()?,
            inputs: inputs::current(job, &stored, engine).await,
            server: existing.map(|spec| external::check(spec).unwrap_or_default()),
            has_hidden_setting: stored.settings.values().any(|value| has_placeholder(value)),
        })
    }

    /// Of the user's files and images.
    pub fn checksums(self) -> Vec<String> {
        self.inputs.into_iter().map(|input| input.sha256).collect()
    }

    /// Whether a `run` that has the job's scenario and files is sure to be of the job.
    pub fn could_tell(&self, run: &RunRecord) -> bool {
        let is_on = |wanted: &String| {
            run.records.events.iter().any(|it| matches!(&it.event, Event::External { server, .. } if server == wanted))
        };
        !self.has_hidden_setting && self.server.as_ref().is_none_or(is_on)
    }

    fn run_in(&self, path: &Path) -> Option<(RunFolder, RunRecord)> {
        let folder = RunFolder::existing(path).ok()?;
        let run = folder.open().ok()?;
        let checksums = |inputs: &[Input]| Vec::from_iter(inputs.iter().map(|input| input.sha256.clone()));
        let is_same = run.run.seed == self.seed
            && self.could_tell(&run)
            && run.result.revision.is_none()
            && run.scenario.to_yaml().ok()? == self.scenario
            && checksums(&inputs::recorded(&run.records)) == checksums(&self.inputs);
        is_same.then_some((folder, run))
    }

    /// The run in `path`, if it is of this job and its result `stands`. A failure stands too: a resumption is no retry.
    pub fn kept(&self, path: &Path, stands: impl Fn(&RunResult) -> bool) -> Option<Finished> {
        let (folder, run) = self.run_in(path).filter(|(_, run)| stands(&run.result))?;
        folder.write_reports(&run).ok()?;
        Some(Finished { result: run.result, folder: path.to_owned(), kept: None })
    }

    /// A run that was cut short is made again. If it had been violated and the new one is not, it gets its place back.
    pub fn or_cut_violation(&self, latest: Finished, folder: &RunFolder) -> Result<Finished> {
        let is_cut_violation = |result: &RunResult| result.outcome == RunOutcome::Violated && !has_completed(result);
        let earlier = earlier_folders(folder.path()).take_while(|path| path.exists());
        let mut earlier = earlier.filter(|_| latest.result.outcome != RunOutcome::Violated);
        let Some(cut) = earlier.find_map(|path| self.kept(&path, is_cut_violation)) else { return Ok(latest) };
        folder.restore(&cut.folder)?;
        Ok(Finished { folder: latest.folder, ..cut })
    }
}
