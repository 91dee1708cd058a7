//! The observers' tasks, which end together.

use std::time::Duration;

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use rollproof_cluster::recorder::Recorder;

const JITTER: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub struct Tasks {
    /// For its clock.
    recorder: Recorder,
    tracker: TaskTracker,
    /// Ask no more.
    finish: CancellationToken,
    /// Drop even what has been asked.
    abort: CancellationToken,
}

impl Tasks {
    pub fn new(recorder: Recorder) -> Self {
        let (tracker, finish, abort) = Default::default();
        Self { recorder, tracker, finish, abort }
    }

    pub async fn shut_down(&self) {
        self.finish.cancel();
        self.tracker.close();
        self.tracker.wait().await;
    }

    fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.tracker.spawn(self.abort.clone().run_until_cancelled_owned(work));
    }

    /// Runs `work` until the observers finish.
    pub fn spawn_loop(&self, work: impl Future<Output = ()> + Send + 'static) {
        let finish = self.finish.clone();
        self.spawn(async move {
            finish.run_until_cancelled(work).await;
        });
    }

    pub fn abort(&self) {
        self.abort.cancel();
    }

    /// Asks `subject` one question every `period`.
    pub fn poll<S, F>(&self, period: Duration, subject: S, ask: fn(S) -> F)
    where
        S: Clone + Send + 'static,
        F: Future<Output = ()> + Send + 'static,
    {
        self.every(period, move || vec![ask(subject.clone())]);
    }

    /// Starts a round of questions every `period`, whether or not the last has been answered: a cluster that hangs
    /// must not slow its observer down.
    pub fn every<F>(&self, period: Duration, mut round: impl FnMut() -> Vec<F> + Send + 'static)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let tasks = self.clone();
        self.spawn_loop(async move {
            let mut due = tasks.recorder.now();
            loop {
                for question in round() {
                    // In a fixed order, a round-robin balancer would always send one kind of request to one backend.
                    let (recorder, offset) = (tasks.recorder.clone(), period.min(JITTER).mul_f64(rand::random()));
                    tasks.spawn(async move {
                        recorder.sleep(offset).await;
                        question.await;
                    });
                }
                // Rounds that were missed are not made up for.
                due = (due + period).max(tasks.recorder.now() - period / 2);
                tasks.recorder.sleep_until(due).await;
            }
        });
    }
}
