//! Notes how long each log is, so that a report can find the lines of a moment.

use std::sync::Arc;
use std::time::Duration;

use rollproof_cluster::logs::{LogCursor, Logs};
use rollproof_cluster::recorder::Recorder;
use rollproof_core::history::Event;

const PERIOD: Duration = Duration::from_millis(500);

pub async fn record(logs: Arc<Logs>, recorder: Recorder) {
    let mut recorded = LogCursor::default();
    loop {
        let ends = logs.ends().borrow().clone();
        let moved = ends.moved_since(&recorded);
        if !moved.is_empty() {
            recorder.record(Event::LogEnds(moved));
        }
        recorded = ends;
        recorder.sleep(PERIOD).await;
    }
}
