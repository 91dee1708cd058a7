//! After the last step, goes on observing while a verdict still hangs on what happens next.

use std::time::{Duration, Instant};

use rollproof_cluster::recorder::Recorder;
use rollproof_core::history::Records;
use rollproof_exec::context::ProgressSink;
use rollproof_judge::invariant::{Awaited, View, awaited, judge};
use rollproof_scenario::Scenario;

/// Long enough for the observers to see what the last step did.
const SHORTEST: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(500);
/// Judging a long history over and over must not take the processor from the cluster.
pub(super) const IDLE_FOR_EACH_BUSY: u32 = 9;
/// A cluster that flaps gives ever new reasons to wait, so the wait is not extended once its first deadline is this old.
const EXTENSION_WINDOW: Duration = Duration::from_secs(120);

/// Returns whether the cluster has recovered, with nothing violated so far.
pub async fn until_decided(scenario: &Scenario, recorder: &Recorder, sink: &dyn ProgressSink) -> bool {
    recorder.sleep(SHORTEST).await;
    let (mut records, mut last_extension, mut deadline) = (Records::default(), None, recorder.now());
    loop {
        let began = Instant::now();
        recorder.catch_up(&mut records);
        let Some(view) = View::of_last_episode(&records) else { return false };
        let Some(Awaited { invariant, why, until }) = awaited(scenario, &view) else {
            return scenario.invariants.iter().all(|invariant| judge(invariant, &view).violations.is_empty());
        };
        if recorder.now() <= *last_extension.get_or_insert(until + EXTENSION_WINDOW) {
            deadline = deadline.max(until);
        } else if recorder.now() > deadline {
            return false;
        }
        sink.waiting(&format!("{invariant}: {why}"), until - recorder.now());
        tokio::time::sleep(POLL.max(began.elapsed() * IDLE_FOR_EACH_BUSY)).await;
    }
}
