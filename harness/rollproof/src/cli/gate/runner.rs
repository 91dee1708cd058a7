//! Makes the runs that a gate's schedule asks for, and saves the finding as it grows.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};

use rollproof_core::history::Ending;
use rollproof_judge::gate::{Finding, Runs, Schedule, Scope, Scorecard, Sides, Task, Work};
use rollproof_judge::report::{CampaignProgress, Finished, RunOutcome, RunResult};
use rollproof_judge::stats::Decision;

use super::comparison::Comparison;
use super::{GateArgs, budget};
use crate::campaign::folder::FindingFile;
use crate::campaign::resume::has_completed;
use crate::cli::output::note;
use crate::cli::session::{Session, outcome};
use crate::run::Job;

pub struct Runner<'a> {
    pub arguments: &'a GateArgs,
    pub at_once: usize,
    pub session: Session,
    pub out: PathBuf,
    pub first_seed: u64,
    pub scope: Scope,
    pub comparisons: Vec<Comparison>,
    pub schedule: Schedule,
    pub file: FindingFile,
}

/// Without downloads, which the next run will not need.
pub fn duration(run: &Finished) -> Duration {
    let seconds = &run.result.seconds;
    Duration::try_from_secs_f64(seconds.total - seconds.prepare - seconds.skipped).unwrap_or_default()
}

fn folder(out: &Path, jobs: &Sides<Job>, side: &str, task: Task) -> PathBuf {
    out.join(jobs.candidate.name("-")).join(format!("{side}-{}", task.seed))
}

/// On both sides alike. If a resumption tried one side's failures again, it would favour that side.
fn stands(result: &RunResult) -> bool {
    has_completed(result) || result.outcome == RunOutcome::NeverCameUp
}

impl Runner<'_> {
    pub fn save(&mut self, is_cut: bool) -> Result<Finding> {
        let interrupted = is_cut && Scorecard::decide(self.schedule.cards()) == Decision::CannotTell;
        let progress = CampaignProgress { first_seed: self.first_seed, interrupted };
        let finding = Finding::new(self.schedule.cards(), self.scope.clone(), progress);
        self.file.save(&finding, finding.document()).map(|()| finding)
    }

    pub fn run(&mut self) -> Result<()> {
        let (began, mut is_on_pace) = (Instant::now(), !self.arguments.resume);
        // The schedule takes the scenarios in turn, so a batch of one needs that many of each.
        let episodes = self.arguments.episodes.count().get();
        let ahead = if episodes > 1 { episodes * self.comparisons.len() } else { 1 };
        while let round = self.schedule.next(self.at_once.saturating_mul(ahead))
            && !round.is_empty()
            && !self.session.environment.interrupt.is_cancelled()
        {
            let length = |task: &Task| {
                let pace = self.comparisons.get(task.scenario).map(|comparison| comparison.pace).unwrap_or_default();
                pace * if task.work == Work::Pair { 2 } else { 1 }
            };
            match round.iter().find(|task| began.elapsed() + length(task) > self.arguments.time.0) {
                Some(late) => self.schedule.give_up_on(late.scenario),
                None => self.run_round(&round)?,
            }
            if is_on_pace
                && let Some(warning) =
                    budget::too_slow(self.arguments, self.at_once, self.schedule.cards(), &self.comparisons)
            {
                note(warning);
                is_on_pace = false;
            }
        }
        Ok(())
    }

    fn run_round(&mut self, round: &[Task]) -> Result<()> {
        let (session, out, arguments) = (&self.session, &self.out, self.arguments);
        // The tasks of one batch are alike but for their seeds, and may share a cluster on each side.
        let perform = |batch: &[(Task, Sides<Job>)]| {
            let run = |side: &str, left_out: Work, of_side: fn(&Sides<Job>) -> &Job| {
                let is_on = !session.environment.interrupt.is_cancelled();
                let wanted = batch.iter().filter(|(task, _)| is_on && task.work != left_out);
                let due =
                    Vec::from_iter(wanted.map(|(task, jobs)| (of_side(jobs).clone(), folder(out, jobs, side, *task))));
                let mut runs = Vec::new();
                session.run_episodes(&due, arguments.resume, stands, |finished| {
                    let result = &finished.result;
                    note(format!("{}, seed {}, {side}: {}", result.title(), result.seed, outcome(result)));
                    runs.push(finished);
                    Ok(())
                })?;
                anyhow::Ok(runs.into_iter())
            };
            let baseline = || run("baseline", Work::Candidate, |jobs| &jobs.baseline);
            let candidate = || run("candidate", Work::Confirmation, |jobs| &jobs.candidate);
            // In random order, so that a host that warms up or slows down favours neither side.
            let mut runs = match rand::random() {
                true => Sides { baseline: baseline()?, candidate: candidate()? },
                false => Sides { candidate: candidate()?, baseline: baseline()? },
            };
            let mut next = || Sides { baseline: runs.baseline.next(), candidate: runs.candidate.next() };
            anyhow::Ok(Vec::from_iter(batch.iter().map(|(task, _)| (*task, next()))))
        };
        let (mut due, mut resumed) = (Vec::new(), Vec::new());
        for (task, comparison) in round.iter().filter_map(|task| Some((*task, self.comparisons.get(task.scenario)?))) {
            let jobs = comparison.jobs(task.seed)?;
            // Another seed can draw another driver.
            arguments.consent.check([&jobs.baseline, &jobs.candidate])?;
            resumed.extend((arguments.resume && folder(out, &jobs, "baseline", task).exists()).then_some(task));
            due.push((task, jobs));
        }
        due.sort_by_key(|(task, _)| task.scenario);
        let alike = due.chunk_by(|(one, _), (other, _)| (one.scenario, one.work) == (other.scenario, other.work));
        let mut batches: Vec<_> = alike.flat_map(|alike| alike.chunks(arguments.episodes.count().get())).collect();
        // The rest come again in the next round, which looks at the time first.
        batches
            .sort_by_key(|batch| round.iter().position(|task| batch.first().is_some_and(|(first, _)| first == task)));
        let began = Instant::now();
        let made = std::thread::scope(|scope| {
            let threads = Vec::from_iter(batches.iter().take(self.at_once).map(|batch| scope.spawn(|| perform(batch))));
            Vec::from_iter(threads.into_iter().map(|it| it.join().unwrap_or_else(|_| Err(anyhow!("a run panicked")))))
        });
        let preparing = |(_, runs): &(Task, Runs)| {
            [&runs.baseline, &runs.candidate].into_iter().flatten().map(|run| run.result.seconds.prepare).sum::<f64>()
        };
        // The others may have waited for room, as they will again.
        let downloads = made.iter().flatten().flatten().map(preparing).reduce(f64::min).unwrap_or_default();
        let length = began.elapsed().saturating_sub(Duration::try_from_secs_f64(downloads).unwrap_or_default());
        for batch in made {
            batch?.into_iter().try_for_each(|(task, runs)| self.take(task, runs, resumed.contains(&task), length))?;
        }
        if self.file.is_due() {
            self.save(true)?;
        }
        Ok(())
    }

    fn take(&mut self, task: Task, runs: Runs, is_resumed: bool, of_round: Duration) -> Result<()> {
        let sides = [("baseline", &runs.baseline), ("candidate", &runs.candidate)];
        let made: Vec<_> = sides.into_iter().filter_map(|(side, run)| Some((side, run.as_ref()?))).collect();
        made.iter().try_for_each(|(_, run)| self.file.add_run(&run.folder))?;
        let comparison = self.comparisons.get_mut(task.scenario);
        let Some(comparison) = comparison.filter(|_| !self.session.environment.interrupt.is_cancelled()) else {
            return Ok(());
        };
        let of_each = of_round / if task.work == Work::Pair { 2 } else { 1 };
        comparison.pace = made.iter().map(|(_, run)| duration(run)).fold(of_each, Ord::max);
        let failure = made.iter().find_map(|(side, Finished { result, .. })| match &result.ending {
            // A candidate that does not come up is a finding. Without the baseline there is nothing to find.
            // A resumption gets past what stopped the gate before.
            _ if (*side == "candidate" || is_resumed) && result.outcome == RunOutcome::NeverCameUp => None,
            Some(Ending::Failed(cause)) if !result.outcome.is_verdict() => {
                Some(format!("the {side} of {} could not be run: {cause}", comparison.name))
            }
            _ => None,
        });
        if let (true, Some(failure)) =
            (std::mem::replace(&mut comparison.environment_failed, failure.is_some()), failure)
        {
            bail!(failure);
        }
        self.schedule.add(task, runs);
        Ok(())
    }
}
