//! Runs several seeds on one cluster. Only a run that held there counts: any other is made again on a fresh one.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;

use rollproof_core::history::SharedFailure;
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
        let ((first, path), later) = due.first().zip(jobs.get(1..)).context("no seed is due")?;
        let shared = RunFolder::claim(&path.join(SHARED))?;
        self.run_with_episodes(first, later, &shared)?;
        let whole = shared.open()?;
        let count = episodes_in(&whole).max(1);
        let cut = |((number, job), (_, path)): ((usize, &Job), &Due)| {
            cut_episode((&shared, &whole), number, job, &RunFolder::claim(path)?)
        };
        let episodes = (1..=count).zip(&jobs).zip(due).map(cut).collect::<Result<Vec<_>>>()?;
        shared.remove()?;
        let failures = Vec::from_iter(episodes.iter().map(|episode| episode.result.to_confirm()));
        let (sound, in_doubt) = (standing(&failures), in_doubt(&failures));
        // Or a resumption would keep them.
        let mut others = episodes.iter().enumerate().skip(sound).filter(|(place, _)| Some(*place) != in_doubt);
        others.try_for_each(|(_, episode)| RunFolder::claim(&episode.folder)?.set_aside())?;
        for (place, ((episode, failure), (job, path))) in episodes.into_iter().zip(failures).zip(due).enumerate() {
            if place < sound {
                take(episode)?;
            } else if !self.environment.interrupt.is_cancelled() {
                note(format!("seed {}, on a shared cluster: {}", job.seed, outcome(&episode.result)));
                let confirms = failure.filter(|_| Some(place) == in_doubt);
                take(self.run(&job.confirming(confirms), &RunFolder::claim(path)?)?)?;
            }
        }
        Ok(count)
    }
}

/// How many of the first episodes count. A loss is dated by the write, so a later episode may be the one that lost it.
fn standing(failures: &[Option<SharedFailure>]) -> usize {
    failures.iter().take_while(|failure| failure.is_none()).count()
}

/// The place of the episode that answers for the cluster. One failure can show in many, and must count once.
fn in_doubt(failures: &[Option<SharedFailure>]) -> Option<usize> {
    let unsound = failures.iter().enumerate().filter_map(|(place, failure)| Some((failure.as_ref()?.failed, place)));
    unsound.max().map(|(_, place)| place)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cluster_counts_for_one_failure_and_no_episode_after_the_first_unsound_one_stands() {
        let unsound = |failed| Some(SharedFailure { invariants: Vec::new(), failed });
        let failures = [None, unsound(true), None, unsound(true), unsound(false)];
        assert_eq!((standing(&failures), in_doubt(&failures)), (1, Some(3)));
        assert_eq!((standing(&[None, None]), in_doubt(&[None, None])), (2, None));
    }
}
