//! The part of a run that is the same for every driver: observe, perform the steps, and wait for a verdict.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use futures::future::OptionFuture;

use rollproof_cluster::recorder::Recorder;
use rollproof_core::history::{Ending, Event, Records, Stage};
use rollproof_exec::context::{ProgressSink, RolloutPerformer, StepRunner};
use rollproof_exec::observe::{Observed, Observers};
use rollproof_exec::speed::{self, Wait};
use rollproof_exec::step::perform_steps;
use rollproof_judge::invariant::HostContention;

use super::concurrency::Claim;
use super::{Environment, Job, Pause, RunFolder, pause, settle};

pub struct Run<'a> {
    pub id: String,
    pub job: &'a Job,
    /// Their steps follow on the same cluster.
    pub later: &'a [Job],
    pub environment: &'a Environment,
    pub folder: &'a RunFolder,
    pub sink: Arc<dyn ProgressSink>,
    pub recorder: Recorder,
    pub is_paused: Cell<bool>,
    pub claim: RefCell<Option<Claim>>,
}

impl Run<'_> {
    pub fn enter(&self, stage: Stage) {
        self.recorder.record(Event::Stage(stage));
    }

    fn with_contention_hint(&self, error: anyhow::Error) -> anyhow::Error {
        let mut records = Records::default();
        self.recorder.catch_up(&mut records);
        match HostContention::starvation_before(self.recorder.now(), &records.events) {
            Some(starvation) => {
                let error = rollproof_core::text::in_full(&error);
                anyhow!("{error}\n  help: {starvation}; give the run more processors, or run less beside it")
            }
            None => error,
        }
    }

    pub async fn execute(
        &self,
        observed: Observed,
        rollouts: Box<dyn RolloutPerformer>,
        boot: impl Future<Output = Result<()>>,
    ) -> Result<Ending> {
        let (scenario, cluster) = (&self.job.scenario, observed.cluster.clone());
        let observers = Observers::start(observed, scenario, boot).await;
        let observers =
            observers.map_err(|error| if cluster.is_some() { self.with_contention_hint(error) } else { error })?;

        // A pause would end a user's command halfway through its upgrade.
        let wanted_pause = self.environment.pause.filter(|_| cluster.is_some());
        let (rollouts, mut episodes) = (Rc::from(rollouts), self.later.iter().map(|job| &job.scenario).peekable());
        let mut episode = scenario;
        let (runner, ending) = loop {
            self.enter(Stage::Stepping);
            let runner = StepRunner::new(
                episode,
                self.recorder.clone(),
                cluster.clone(),
                Rc::clone(&rollouts),
                self.sink.clone(),
            );
            let (is_last, mut has_recovered) = (episodes.peek().is_none(), false);
            let steps = async {
                let went_well = perform_steps(episode, &runner).await;
                self.enter(Stage::Settling);
                observers.steps_are_done();
                self.claim.borrow().iter().filter(|_| is_last).for_each(Claim::only_waits);
                let settled = settle::until_decided(episode, &self.recorder, &*self.sink);
                has_recovered = speed::during(cluster.as_deref(), Wait::AfterTheSteps, settled).await
                    && went_well
                    && runner.faults.are_all_undone();
            };
            let pause = wanted_pause.map(|pause| pause.comes(episode, &self.recorder, &runner.phases));
            let ending = tokio::select! {
                biased;
                Some(point) = OptionFuture::from(pause) => Ending::Paused(point),
                () = steps => Ending::Completed,
                never = runner.faults.poll_proofs() => match never {},
            };
            let Some(next) = episodes.next().filter(|_| has_recovered) else { break (runner, ending) };
            runner.faults.close().await;
            episode = next;
        };

        self.enter(Stage::Auditing);
        tokio::join!(runner.faults.close(), observers.finish());
        // A violation may show only in the last samples, or when the writes are read back.
        let is_awaited = ending == Ending::Completed && wanted_pause == Some(Pause::Violation);
        let late = is_awaited.then(|| pause::violation(scenario, &self.recorder, &mut Records::default())).flatten();
        let ending = late.map_or(ending, Ending::Paused);
        self.is_paused.set(ending != Ending::Completed);
        Ok(ending)
    }
}
