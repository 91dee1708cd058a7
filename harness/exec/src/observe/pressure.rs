//! The observers' own lateness, and what the machine leaves to the cluster.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::anyhow;
use futures::future::join_all;
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use tokio::time::sleep;

use rollproof_agent::protocol::{AgentRequest, MachineUsage, Reply, Usage};
use rollproof_cluster::cluster::Cluster;
use rollproof_cluster::recorder::Recorder;
use rollproof_core::history::{Event, Moment, Pressure};
use rollproof_core::node::NodeName;
use rollproof_core::text::seconds;

/// A timer that is late by no more than this is on time.
const TICK: Duration = Duration::from_millis(100);
const TICKS_IN_A_SAMPLE: u32 = 10;
/// Less than an agent request's timeout, so that a hung engine ends the run before it can stall a rollout.
const TICKS_OF_SILENCE: u32 = 200;

struct Reading {
    at: Moment,
    /// Shares are of real time.
    skipped: Duration,
    harness: Duration,
    nodes: BTreeMap<NodeName, Usage>,
}

/// Without a `cluster`, only lateness is known.
pub async fn record(recorder: Recorder, cluster: Option<Arc<Cluster>>) {
    let mut before = None::<Reading>;
    loop {
        let mut late = Duration::ZERO;
        for _ in 0..before.as_ref().map_or(0, |_| TICKS_IN_A_SAMPLE) {
            late += tick().await;
        }
        let mut nodes = BTreeMap::new();
        if let Some(cluster) = &cluster {
            nodes = ask_nodes(cluster, &mut late).await;
        }
        let now = Reading { at: recorder.now(), skipped: recorder.skipped(), harness: harness_time(), nodes };
        before.iter().for_each(|before| recorder.record(Event::Pressure(between(before, &now, late))));
        before = Some(now);
    }
}

/// Returns how late it was.
async fn tick() -> Duration {
    let began = Instant::now();
    sleep(TICK).await;
    Some(began.elapsed().saturating_sub(TICK)).filter(|late| *late > TICK).unwrap_or_default()
}

async fn ask_nodes(cluster: &Cluster, late: &mut Duration) -> BTreeMap<NodeName, Usage> {
    let ask = async |name| match cluster.nodes.live(name)?.request(AgentRequest::Usage).await {
        Ok(Reply::Usage(usage)) => Some((name, usage)),
        _ => None,
    };
    // In ticks, so that a harness that stood still does not take that for the engine's silence.
    let silence = async {
        for _ in 0..TICKS_OF_SILENCE {
            *late += tick().await;
        }
        let waited = seconds(TICK * TICKS_OF_SILENCE);
        cluster.or_abort_run(Err(anyhow!("the engine has passed on no answer from a node for {waited}"))).await;
    };
    tokio::select! {
        // After a freeze both are ready, and the tick must still be counted.
        biased;
        () = silence => BTreeMap::new(),
        answers = join_all(cluster.nodes.names().into_iter().map(ask)) => answers.into_iter().flatten().collect(),
    }
}

fn harness_time() -> Duration {
    let used = getrusage(UsageWho::RUSAGE_SELF)
        .map_or(0, |usage| (usage.user_time() + usage.system_time()).num_microseconds());
    Duration::from_micros(used.unsigned_abs())
}

fn between(before: &Reading, now: &Reading, late: Duration) -> Pressure {
    let length = (now.at - now.skipped) - (before.at - before.skipped);
    let share = |part: Duration, whole: Duration| {
        (part.as_secs_f64() / whole.as_secs_f64().max(f64::EPSILON) * 100.0).round().min(100.0) / 100.0
    };
    let (mut used_by_run, mut waited, mut throttled) = (now.harness.saturating_sub(before.harness), 0.0_f64, 0.0_f64);
    for (name, usage) in &now.nodes {
        // A node that is new, or has booted again, counts from zero.
        let earlier = before.nodes.get(name).filter(|earlier| earlier.ran <= usage.ran).copied().unwrap_or_default();
        let (ran, wait) = (usage.ran - earlier.ran, usage.waited.saturating_sub(earlier.waited));
        used_by_run += ran;
        // Threads that wait side by side delay the node only once.
        let of_time = |part| share(part, length.max(ran + wait));
        waited = waited.max(of_time(wait));
        throttled = throttled.max(of_time(wait.min(usage.throttled.saturating_sub(earlier.throttled))));
    }
    let pressure = Pressure { since: before.at, late: share(late, length), waited, ..Pressure::default() };
    // On a crowded machine the answers come seconds apart, and the reading has the time of the last.
    let machine = |reading: &Reading| reading.nodes.values().map(|usage| usage.machine).max_by_key(|usage| usage.busy);
    let Some((first, last)) = machine(before).zip(machine(now)) else { return pressure };
    let grown = |total: fn(&MachineUsage) -> Duration| total(&last).saturating_sub(total(&first));
    let capacity = length.mul_f64(last.processors as f64);
    Pressure {
        used_by_run: share(used_by_run, capacity),
        others: share(grown(|machine| machine.busy).saturating_sub(used_by_run), capacity),
        halted: share(grown(|machine| machine.stolen), capacity)
            .max(share(grown(|machine| machine.short_of_memory), length))
            .max(throttled),
        ..pressure
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reading(at: f64, [ran, waited, busy]: [u64; 3]) -> Reading {
        let [ran, waited, busy] = [ran, waited, busy].map(Duration::from_millis);
        let machine = MachineUsage { processors: 2, busy, ..MachineUsage::default() };
        let usage = Usage { ran, waited, machine, ..Usage::default() };
        Reading {
            at: Moment::from_secs(at),
            skipped: Duration::ZERO,
            harness: Duration::ZERO,
            nodes: [(NodeName::ControlPlane(1), usage)].into(),
        }
    }

    #[test]
    fn only_a_wait_behind_other_programs_is_withheld() {
        let after = |now| between(&reading(5.0, [100, 100, 9000]), &reading(6.0, now), Duration::ZERO);
        let crowded = after([600, 1600, 11_000]);
        assert_eq!([crowded.waited, crowded.used_by_run, crowded.others], [0.75, 0.25, 0.75]);
        assert_eq!(crowded.withheld(), 0.75);
        assert_eq!(after([2000, 4000, 11_000]).withheld(), 0.0);
        assert_eq!(after([200, 100, 11_000]).withheld(), 0.0);
    }

    #[test]
    fn a_wait_for_a_cpu_quota_is_withheld_on_an_idle_machine() {
        let mut now = reading(1.0, [200, 800, 200]);
        assert_eq!(between(&reading(0.0, [0, 0, 0]), &now, Duration::ZERO).withheld(), 0.0);
        now.nodes.values_mut().for_each(|usage| usage.throttled = Duration::from_millis(700));
        assert_eq!(between(&reading(0.0, [0, 0, 0]), &now, Duration::ZERO).withheld(), 0.7);
    }

    #[test]
    fn the_machine_is_read_from_the_node_that_answered_last() {
        let mut now = reading(4.0, [0, 0, 2000]);
        now.nodes.extend(reading(4.0, [0, 0, 8000]).nodes.into_values().map(|late| (NodeName::ControlPlane(2), late)));
        assert_eq!(between(&reading(0.0, [0, 0, 0]), &now, Duration::ZERO).others, 1.0);
    }
}
