//! Finds what an earlier process has already learnt about a job.

use std::path::Path;

use anyhow::Result;

use rollproof_core::history::{Ending, Input};
use rollproof_engine::docker::Engine;
use rollproof_judge::report::{Finished, RunOutcome, RunRecord, RunResult};

use crate::run::files::earlier_folders;
use crate::run::{Job, RunFolder, Stored, inputs};

/// All that makes a run one of this very job.
pub struct Resumption<'a> {
    job: &'a Job,
    scenario: String,
    inputs: Vec<Input>,
}

pub fn has_completed(result: &RunResult) -> bool {
    result.ending == Some(Ending::Completed)
}

impl<'a> Resumption<'a> {
    pub async fn of(job: &'a Job, engine: Option<&Engine>) -> Result<Self> {
        let stored = Stored::of(job)?;
        Ok(Self { job, scenario: stored.scenario()?.to_yaml()?, inputs: inputs::current(job, &stored, engine).await })
    }

    fn run_in(&self, path: &Path) -> Option<(RunFolder, RunRecord)> {
        let folder = RunFolder::existing(path).ok()?;
        let run = folder.open().ok()?;
        let checksums = |inputs: &[Input]| Vec::from_iter(inputs.iter().map(|input| input.sha256.clone()));
        let is_same = run.run.seed == self.job.seed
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

    /// A run that was cut short is made again. If it had been violated and the new one is not, it still counts.
    pub fn or_cut_violation(&self, latest: Finished) -> Finished {
        if latest.result.outcome == RunOutcome::Violated {
            return latest;
        }
        let is_cut_violation = |result: &RunResult| result.outcome == RunOutcome::Violated && !has_completed(result);
        let earlier: Vec<_> = earlier_folders(&latest.folder).take_while(|path| path.exists()).collect();
        earlier.iter().find_map(|path| self.kept(path, is_cut_violation)).unwrap_or(latest)
    }
}
