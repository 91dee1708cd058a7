//! Tells a process that the kernel killed for its node's memory limit from one that was killed otherwise.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use rollproof_cluster::cluster::Cluster;
use rollproof_core::history::Event;

const PERIOD: Duration = Duration::from_millis(500);
/// The first file is cgroup v2's, and the second v1's.
const KILLS: &str =
    "cd /sys/fs/cgroup; cat memory.events memory/memory.oom_control 2>/dev/null | sed -n 's/^oom_kill //p'";

pub async fn record(cluster: Arc<Cluster>) {
    let mut seen = HashMap::new();
    loop {
        for node in cluster.nodes.names().into_iter().filter_map(|name| cluster.nodes.live(name)) {
            let slots = cluster.nodes.slots_on(node.name).into_iter();
            let now: usize = slots.map(|slot| node.process(slot.component).unasked_exits).sum();
            let (exits, kills) = seen.entry(node.name).or_insert((0, 0_u64));
            if std::mem::replace(exits, now) < now
                && let Some(counted) = node.run(KILLS, &[]).await.ok().and_then(|text| text.trim().parse().ok())
                && std::mem::replace(kills, counted) < counted
            {
                cluster.recorder.record(Event::OutOfMemory { node: node.name });
            }
        }
        cluster.recorder.sleep(PERIOD).await;
    }
}
