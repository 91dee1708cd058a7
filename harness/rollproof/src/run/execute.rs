//! The part of a run that is the same for every driver: observe, perform the steps, and wait for a verdict.

use std::cell::Cell;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use futures::future::OptionFuture;

use rollproof_cluster::recorder::Recorder;
use rollproof_core::history::{Ending, Event, Records, Stage};
use rollproof_exec::context::{ProgressSink, RolloutPerformer, StepRunner};
use rollproof_exec::observe::{Observed, Observers};
use rollproof_exec::step::perform_steps;
use rollproof_judge::invariant::HostContention;

use super::{Environment, Job, Pause, RunFolder, pause, settle};

pub struct Run<'a> {
    pub id: String,
    pub job: &'a Job,
    pub environment: &'a Environment,
    pub folder: &'a RunFolder,
    pub sink: Arc<dyn ProgressSink>,
    pub recorder: Recorder,
    pub is_paused: Cell<bool>,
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

        self.enter(Stage::Stepping);
        // A pause would end a user's command halfway through its upgrade.
        let wanted_pause = self.environment.pause.filter(|_| cluster.is_some());
        let runner = StepRunner::new(scenario, self.recorder.clone(), cluster, rollouts, self.sink.clone());
        let steps = async {
            perform_steps(scenario, &runner).await;
            self.enter(Stage::Settling);
            observers.steps_are_done();
            settle::until_decided(scenario, &self.recorder, &*self.sink).await;
        };
        let pause = OptionFuture::from(wanted_pause.map(|pause| pause.comes(scenario, &self.recorder, &runner.phases)));
        let ending = tokio::select! {
            biased;
            Some(point) = pause => Ending::Paused(point),
            () = steps => Ending::Completed,
            never = runner.faults.poll_proofs() => match never {},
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
