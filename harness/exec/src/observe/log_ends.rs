//! Notes how long each log is, so that a report can find the lines of a moment.

use std::sync::Arc;
use std::time::Duration;

use rollproof_cluster::cluster::Cluster;
use rollproof_cluster::logs::LogCursor;
use rollproof_core::history::Event;

const PERIOD: Duration = Duration::from_millis(500);

pub async fn record(cluster: Arc<Cluster>) {
    let mut recorded = LogCursor::default();
    loop {
        let ends = cluster.logs.ends().borrow().clone();
        let moved = ends.moved_since(&recorded);
        if !moved.is_empty() {
            cluster.recorder.record(Event::LogEnds(moved));
        }
        recorded = ends;
        tokio::time::sleep(PERIOD).await;
    }
}
