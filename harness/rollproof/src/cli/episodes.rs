//! Runs several seeds on one cluster. Only a run that held there counts: any other is made again on a fresh one.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use rollproof_judge::report::{Finished, RunResult};
use rollproof_scenario::Mistakes;

use super::output::note;
use super::session::{Session, outcome};
use crate::run::{Job, RunFolder, cut_episode, episodes_in};

/// In the folder of the first seed, while they run.
const SHARED: &str = "shared";

#[derive(Args, Clone, Copy)]
pub struct Episodes {
    /// Run up to this many seeds on one cluster, and confirm a failure on a fresh one; for faults that are undone
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..=20))]
    episodes: u8,
}

impl Episodes {
    pub fn count(self) -> NonZeroUsize {
        NonZeroUsize::new(self.episodes.into()).unwrap_or(NonZeroUsize::MIN)
    }

    pub fn check(self, job: &Job) -> Result<(), Mistakes> {
        job.scenario.why_not_episodic().filter(|_| self.episodes > 1).map_or(Ok(()), |why| {
            Err(Mistakes::one(format!("{} needs a fresh cluster: {why}\n  help: leave --episodes out", job.name("/"))))
        })
    }
}

/// A job, and the path of its folder.
pub type Due = (Job, PathBuf);

impl Session {
    /// As [`Self::run_or_resume`] for each that is `due`, in that order, until an interrupt.
    pub fn run_episodes(
        &self,
        mut due: &[Due],
        resume: bool,
        stands: fn(&RunResult) -> bool,
        mut take: impl FnMut(Finished) -> Result<()>,
    ) -> Result<()> {
        while let Some((first, path)) = due.first() {
            let is_new = |path: &PathBuf| !resume || RunFolder::existing(path).is_err();
            let follows = |(job, path): &&Due| job.scenario.can_follow(&first.scenario) && is_new(path);
            let done = match due.iter().take_while(follows).count() {
                0 | 1 => take(self.run_or_resume(first, path, resume, stands)?).map(|()| 1)?,
                count => self.share_a_cluster(due.get(..count).unwrap_or_default(), &mut take)?,
            };
            due = due.get(done..).filter(|_| !self.environment.interrupt.is_cancelled()).unwrap_or_default();
        }
        Ok(())
    }

    /// Returns how many of them are done, which is at least one.
    fn share_a_cluster(&self, due: &[Due], take: &mut impl FnMut(Finished) -> Result<()>) -> Result<usize> {
        let look_up = |(job, _): &Due| anyhow::Ok(self.runtime.block_on(self.environment.look_up(job))?.0);
        let jobs = due.iter().map(look_up).collect::<Result<Vec<_>>>()?;
        let (Some((first, path)), Some(later)) = (due.first(), jobs.get(1..)) else { return Ok(0) };
        let shared = RunFolder::claim(&path.join(SHARED))?;
        self.run_with_episodes(first, later, &shared)?;
        let whole = shared.open()?;
        let count = episodes_in(&whole).max(1);
        let cut = |((number, job), (_, path)): ((usize, &Job), &Due)| {
            cut_episode((&shared, &whole), number, job, &RunFolder::claim(path)?)
        };
        let episodes = (1..=count).zip(&jobs).zip(due).map(cut).collect::<Result<Vec<_>>>()?;
        shared.remove()?;
        let mut is_sound = true;
        for (episode, (job, path)) in episodes.into_iter().zip(due) {
            let confirms = episode.result.to_confirm();
            // A loss is dated by the write, which may be of an earlier episode than the fault that lost it.
            is_sound &= confirms.is_none();
            if is_sound {
                take(episode)?;
            } else if !self.environment.interrupt.is_cancelled() {
                note(format!("seed {}, on a shared cluster: {}", job.seed, outcome(&episode.result)));
                take(self.run(&job.confirming(confirms), &RunFolder::claim(path)?)?)?;
            }
        }
        Ok(count)
    }
}
