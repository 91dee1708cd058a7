//! Makes a long wait pass faster: all clocks skip a little, and again once the cluster has caught up with that.

mod calm;
mod tcp;

use std::convert::Infallible;
use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until};

use rollproof_cluster::cluster::Cluster;
use rollproof_core::history::{Event, Records};

use calm::Calm;
use tcp::Connections;

/// One round of the observers' requests. It is all that a host which stalls can add to any timer.
const SKIP: Duration = Duration::from_millis(200);
const RECHECK: Duration = Duration::from_millis(5);
/// Of the connections, and of how much has been skipped.
const READING: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq)]
pub enum Wait {
    Step,
    /// No fault will be undone any more.
    AfterTheSteps,
}

/// Does `waiting`, which must go by the run's clock. That clock is sped up meanwhile, if the scenario asks for it.
pub async fn during<T>(cluster: Option<&Cluster>, wait: Wait, waiting: impl Future<Output = T>) -> T {
    let Some((cluster, speed)) = cluster.and_then(|it| Some((it, it.needs.speed?))) else { return waiting.await };
    let done = tokio::select! {
        biased;
        done = waiting => done,
        never = speed_up(cluster, speed, wait) => match never {},
    };
    record_skipped(cluster);
    done
}

fn record_skipped(cluster: &Cluster) {
    cluster.recorder.record(Event::SpedUp { skipped: cluster.recorder.skipped().as_secs_f64() });
}

async fn speed_up(cluster: &Cluster, speed: u8, wait: Wait) -> Infallible {
    let shortest_pause = SKIP / u32::from(speed.saturating_sub(1).max(1));
    let (mut records, mut calm, mut connections) = (Records::default(), Calm::default(), Connections::default());
    let (mut next_reading, mut next_skip) = (Instant::now(), Instant::now());
    loop {
        if Instant::now() >= next_reading {
            cluster.or_abort_run(connections.read(cluster).await).await;
            record_skipped(cluster);
            next_reading = Instant::now() + READING;
        }
        cluster.recorder.catch_up(&mut records);
        calm.take_in(&records);
        if !connections.can_skip(wait) || !calm.has_caught_up(cluster.recorder.now(), &cluster.nodes.names()) {
            sleep(RECHECK).await;
            continue;
        }
        // A skip that came late is made up for, but only one.
        let pause = shortest_pause.mul_f64(calm.slowdown());
        next_skip = (next_skip + pause).max(Instant::now());
        cluster.or_abort_run(cluster.clocks.skip(SKIP).await).await;
        sleep_until(next_skip).await;
    }
}
