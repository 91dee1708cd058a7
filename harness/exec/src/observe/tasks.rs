//! The observers' tasks, which end together.

use std::time::Duration;

use tokio::time::{MissedTickBehavior, interval, sleep};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

const JITTER: Duration = Duration::from_millis(250);

#[derive(Clone, Default)]
pub struct Tasks {
    tracker: TaskTracker,
    /// Ask no more.
    finish: CancellationToken,
    /// Drop even what has been asked.
    abort: CancellationToken,
}

impl Tasks {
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
            let mut ticks = interval(period);
            ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
            loop {
                ticks.tick().await;
                for question in round() {
                    // In a fixed order, a round-robin balancer would always send one kind of request to one backend.
                    let offset = period.min(JITTER).mul_f64(rand::random());
                    tasks.spawn(async move {
                        sleep(offset).await;
                        question.await;
                    });
                }
            }
        });
    }
}
