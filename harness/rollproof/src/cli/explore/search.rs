//! Makes the runs of a search: new plans, and the trials that confirm and shrink what those find.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use parking_lot::Mutex;

use rollproof_core::history::Ending;
use rollproof_core::text::{count, list};
use rollproof_core::yaml;
use rollproof_engine::image::short_digest;
use rollproof_judge::explore::{Sighting, Symptom, periods, sightings};
use rollproof_judge::report::{RunOutcome, RunRecord};
use rollproof_scenario::explore::{Plan, Space};

use super::ExploreArgs;
use crate::campaign::explore::{Corpus, Example, Exploration, Find, State, Tally, write_find};
use crate::campaign::folder::FindingFile;
use crate::campaign::suite::Shard;
use crate::cli::hunt::MOST_ENVIRONMENT_FAILURES;
use crate::cli::output::note;
use crate::cli::session::{Session, outcome};
use crate::cli::{Failure, Status};
use crate::run::{Job, RunFolder, Stored};

/// A plan may not go with the scenario's own steps, which only validation can tell.
const MOST_DRAWS: u64 = 50;
/// While there is more time than this share, shrinking gets no more than this share of it.
const FOR_SHRINKING: f64 = 0.3;

pub struct Search<'a> {
    arguments: &'a ExploreArgs,
    session: Session,
    job: Job,
    space: Space,
    digest: String,
    out: PathBuf,
    began: Instant,
    progress: Mutex<Progress>,
}

struct Progress {
    corpus: Corpus,
    file: FindingFile,
    tally: Tally,
    plans_begun: u64,
    /// In all runs of new plans, and in all trials.
    searched: Duration,
    tried: Duration,
    environment_failures: usize,
    failure: Option<anyhow::Error>,
}

struct Task {
    plan: Plan,
    job: Job,
    /// The find that it is a trial of.
    of: Option<Symptom>,
}

impl<'a> Search<'a> {
    pub fn new(
        arguments: &'a ExploreArgs,
        session: Session,
        job: Job,
        out: PathBuf,
        mut corpus: Corpus,
        file: FindingFile,
    ) -> Result<Self> {
        let inputs = session.resumption(&job)?.checksums();
        let digest = short_digest([Stored::of(&job)?.text].into_iter().chain(inputs));
        let space = Space::around(job.scenario.clone())?;
        corpus.carry_over_to(&digest, &space);
        let (tally, plans_begun, searched, tried, environment_failures, failure) = Default::default();
        let progress = Progress { corpus, file, tally, plans_begun, searched, tried, environment_failures, failure };
        Ok(Self { arguments, session, job, space, digest, out, began: Instant::now(), progress: progress.into() })
    }

    pub fn run(&self, at_once: usize) -> Result<Status, Failure> {
        self.save(&mut self.progress.lock(), true)?;
        let work = || {
            while let Some(task) = self.next_task()? {
                self.perform(&task)?;
            }
            Ok(())
        };
        std::thread::scope(|scope| {
            for _ in 0..at_once {
                scope.spawn(|| work().unwrap_or_else(|error| self.progress.lock().failure = Some(error)));
            }
        });
        let (mut progress, is_interrupted) = (self.progress.lock(), self.session.environment.interrupt.is_cancelled());
        let failure = progress.failure.take();
        let found = self.save(&mut progress, is_interrupted || failure.is_some())?;
        self.arguments.output.show(&found, || found.document().plain());
        let of_finds = found.finds.iter().map(|found| match found.state {
            State::Unconfirmed => Status::Inconclusive,
            State::Confirmed | State::Shrunk => Status::Violated,
        });
        // A search that could judge little has not shown that there is nothing to find.
        let Tally { held, undecided, failed_steps, .. } = progress.tally;
        let has_searched = held > usize::from(self.shard().has(0)) || self.arguments.runs == Some(1);
        if !has_searched && found.finds.is_empty() && !is_interrupted {
            note("no run with episodes has held, so nothing is shown: see the runs, or raise --time".to_owned());
        }
        let is_sound = has_searched && held > undecided && failed_steps == 0;
        let of_runs = if is_sound { Status::Held } else { Status::Inconclusive };
        let of_failure = failure.map(|error| Failure::from(error).report());
        Ok(if is_interrupted { Status::Interrupted } else { of_finds.chain(of_failure).fold(of_runs, Ord::max) })
    }

    fn save(&self, Progress { corpus, file, tally, .. }: &mut Progress, interrupted: bool) -> Result<Exploration> {
        let found = Exploration::new(self.job.name("/"), corpus, *tally, &self.out, interrupted);
        file.save(&found, found.document())?;
        corpus.is_finished = !interrupted;
        corpus.save(&self.out, self.shard())?;
        let mut confirmed = corpus.finds.iter().filter(|find| find.state() != State::Unconfirmed);
        confirmed.try_for_each(|find| write_find(find, &self.space, &self.job, &self.out))?;
        Ok(found)
    }

    fn shard(&self) -> Shard {
        self.arguments.shard.unwrap_or(Shard::WHOLE)
    }

    fn next_task(&self) -> Result<Option<Task>> {
        let progress = &mut *self.progress.lock();
        let Progress { corpus, tally, searched, tried, .. } = progress;
        let (time, left) = (self.arguments.time.0, self.arguments.time.0.saturating_sub(self.began.elapsed()));
        let pace = |time: Duration, runs: usize| time.div_f64(runs.max(1) as f64);
        let can_search = left > pace(*searched, tally.held + tally.violated + tally.undecided)
            && self.arguments.runs.is_none_or(|most| progress.plans_begun < most);
        let can_shrink =
            !can_search || left < time.mul_f64(FOR_SHRINKING) || *tried < (*searched + *tried).mul_f64(FOR_SHRINKING);
        if progress.failure.is_some() || self.session.environment.interrupt.is_cancelled() {
            return Ok(None);
        }
        let seed = corpus.take_seed(self.shard());
        let job_of = |plan: &Plan| anyhow::Ok(self.job.with_text(yaml::to_string(&self.space.write(plan)?)?, seed)?);
        while let Some((find, plan)) =
            self.next_trial(&mut corpus.finds, can_shrink).filter(|_| left > pace(*tried, tally.trials))
        {
            if let Ok(job) = job_of(&plan) {
                let of = Some(find.symptom().clone());
                find.is_being_tried = true;
                return Ok(Some(Task { plan, job, of }));
            }
            find.skip_plan();
        }
        if !can_search {
            return Ok(None);
        }
        // The scenario as it is comes first, so that its own failures are not put down to a plan.
        let is_first = progress.plans_begun == 0 && self.shard().has(0);
        let mut draw = |attempt: u64| {
            let seed = seed.wrapping_mul(MOST_DRAWS).wrapping_add(attempt);
            let plan = if is_first { Plan::default() } else { corpus.draw(&self.space, seed) };
            job_of(&plan).map(|job| Task { plan, job, of: None })
        };
        let task = (1..MOST_DRAWS).fold(draw(0), |drawn, attempt| drawn.or_else(|_| draw(attempt)));
        progress.plans_begun += 1;
        task.map(Some).context("nothing can be added to this scenario")
    }

    /// Of two finds from one run, the later may turn out to follow from the earlier, so it waits for that one.
    fn next_trial<'f>(&self, finds: &'f mut [Find], can_shrink: bool) -> Option<(&'f mut Find, Plan)> {
        let confirming = |find: &&Find| find.is_being_tried && find.repeats == 0;
        let busy: Vec<_> = finds.iter().filter(confirming).map(|find| find.first_seed).collect();
        let is_due = |find: &&mut Find| if find.repeats == 0 { !busy.contains(&find.first_seed) } else { can_shrink };
        let due = finds.iter_mut().filter(is_due).filter_map(|find| {
            let plan = find.next_plan(self.arguments.minimize_runs)?.clone();
            Some((find, plan))
        });
        due.min_by_key(|(find, _)| if find.repeats == 0 { 0 } else { find.trials })
    }

    fn perform(&self, Task { plan, job, of }: &Task) -> Result<()> {
        let folder = RunFolder::claim(&self.out.join(format!("seed-{}", job.seed)))?;
        let began = Instant::now();
        self.session.run(job, &folder)?;
        let run = folder.open()?;
        let (seen, features) = (sightings(&run), features_of(&run, plan, &folder));
        let progress = &mut *self.progress.lock();
        let failure = match &run.result.ending {
            Some(Ending::Interrupted) => return Ok(()),
            Some(Ending::Failed(cause)) if !run.result.outcome.is_verdict() => Some(anyhow!("{cause}")),
            _ => None,
        };
        progress.environment_failures = failure.as_ref().map_or(0, |_| progress.environment_failures + 1);
        let (what, is_kept) = if let Some(symptom) = of {
            (progress.tried, progress.tally.trials) = (progress.tried + began.elapsed(), progress.tally.trials + 1);
            let came_again = self.take_trial(&mut progress.corpus.finds, symptom, plan, &run, &seen);
            (format!("{}: {}", symptom.kind, if came_again { "came again" } else { "did not come" }), came_again)
        } else {
            progress.searched += began.elapsed();
            *match run.result.outcome {
                RunOutcome::Held => &mut progress.tally.held,
                RunOutcome::Violated if !seen.is_empty() => &mut progress.tally.violated,
                _ => &mut progress.tally.undecided,
            } += 1;
            // These faults are requests to etcd, which a sound one carries out.
            let is_refused = run.result.faults.iter().any(|fault| !fault.fired && fault.name.starts_with("etcd-"));
            progress.tally.failed_steps += usize::from((run.result.has_failed() || is_refused) && seen.is_empty());
            let new = progress.corpus.learn(plan, features);
            (format!("{}, {}", count(new, "new feature"), outcome(&run.result)), new > 0)
        };
        let has_new_find = self.take_sightings(&mut progress.corpus.finds, of.as_ref(), plan, &run, &seen);
        let confirmed = progress.corpus.finds.iter().filter(|find| find.repeats > 0).count();
        let episodes = list(plan.episodes.iter().map(|episode| episode.activity.name()));
        let minutes = self.began.elapsed().as_secs() / 60;
        note(format!(
            "[{minutes}m of {}, {}] seed {} [{episodes}]: {what}",
            self.arguments.time,
            count(confirmed, "find"),
            job.seed
        ));
        if is_kept || has_new_find || run.result.outcome != RunOutcome::Held {
            progress.file.add_entry(&folder, run)?;
        } else {
            folder.remove()?;
        }
        self.save(progress, true)?;
        failure.filter(|_| progress.environment_failures >= MOST_ENVIRONMENT_FAILURES).map_or(Ok(()), Err)
    }

    fn take_trial(
        &self,
        finds: &mut Vec<Find>,
        symptom: &Symptom,
        plan: &Plan,
        run: &RunRecord,
        seen: &[Sighting],
    ) -> bool {
        let Some(find) = finds.iter_mut().find(|find| find.symptom() == symptom) else { return false };
        find.is_being_tried = false;
        let came_again = find.tried(plan, seen, |sighting| Example::of(plan, run, sighting), &self.space);
        if run.result.outcome != RunOutcome::Held && seen.is_empty() {
            find.note_undecided();
        }
        let find = find.clone();
        finds.retain(|other| other.is_being_tried || !other.follows_from(&find));
        came_again
    }

    /// Returns whether one is new. A trial may show something else than it is `of`.
    fn take_sightings(
        &self,
        finds: &mut Vec<Find>,
        of: Option<&Symptom>,
        plan: &Plan,
        run: &RunRecord,
        seen: &[Sighting],
    ) -> bool {
        let known = finds.len();
        for sighting in seen.iter().filter(|sighting| Some(&sighting.symptom) != of) {
            let is_explained = finds.iter().any(|find| find.explains(&sighting.symptom, seen));
            let example = Example::of(plan, run, sighting);
            match finds.iter_mut().find(|find| *find.symptom() == sighting.symptom) {
                _ if is_explained => {}
                Some(find) => find.seen_again(example, &self.space),
                None => finds.push(Find::new(&self.digest, example, &self.space)),
            }
        }
        finds.len() > known
    }
}

/// Each with the place of the episode that showed it.
fn features_of(run: &RunRecord, plan: &Plan, folder: &RunFolder) -> Vec<(Option<usize>, String)> {
    let mut features = Vec::new();
    for period in periods(&run.records.events, plan) {
        for (slot, bytes) in &period.logs {
            let log = folder.read_log(*slot, bytes.clone()).unwrap_or_default();
            let found = period.features(slot.component, &String::from_utf8_lossy(&log));
            features.extend(found.into_iter().map(|feature| (period.episode, feature)));
        }
    }
    features
}
