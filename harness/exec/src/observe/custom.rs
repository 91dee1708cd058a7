//! The observers of the invariants whose subject the scenario names: a metric, an object, a command or a log.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;

use rollproof_cluster::cluster::Cluster;
use rollproof_core::component::Component;
use rollproof_core::history::{Answer, Event, Found, Logged, LogsRead, Metric, Ran};
use rollproof_core::node::{NodeName, Slot};
use rollproof_core::text::{brief, cause};
use rollproof_core::value::Target;
use rollproof_core::yaml::At;
use rollproof_scenario::condition::{Command, Lines, Object};

use super::access::ApiAccess;
use crate::condition;

const PERIOD: Duration = Duration::from_millis(500);
/// A line is dated when it is read. Looking a role up costs too much to do this often.
const LOG_PERIOD: Duration = Duration::from_millis(100);

/// A role that nobody has at this moment means no node.
async fn resolve(cluster: &Cluster, targets: &[At<Target>]) -> Vec<NodeName> {
    join_all(targets.iter().map(|target| cluster.resolve(target))).await.into_iter().flatten().flatten().collect()
}

/// Leaves out the nodes where `component` was stopped on purpose, unless that is all of them.
pub fn expected_to_answer(cluster: &Cluster, component: Component) -> Vec<NodeName> {
    let mut nodes = cluster.nodes.with(component);
    let is_started = |node: &NodeName| cluster.nodes.live(*node).is_some_and(|node| node.is_started(component));
    if nodes.iter().any(is_started) {
        nodes.retain(is_started);
    }
    nodes
}

pub async fn read_metric(cluster: Arc<Cluster>, metric: Arc<rollproof_scenario::condition::Metric>, invariant: String) {
    let sent = cluster.recorder.now();
    let nodes = if metric.node.is_empty() {
        expected_to_answer(&cluster, *metric.component)
    } else {
        resolve(&cluster, &metric.node).await
    };
    let read = async |node| {
        let (slot, answer) =
            (Slot::new(node, *metric.component), condition::metric::read(&metric, &cluster, node).await.into());
        cluster.recorder.record(Event::Metric(Metric { sent, watch: invariant.clone(), slot, answer }));
    };
    join_all(nodes.into_iter().map(&read)).await;
}

pub async fn read_object(access: Arc<dyn ApiAccess>, object: Arc<Object>, invariant: String) {
    let recorder = access.recorder();
    let record = |sent, answer| recorder.record(Event::Found(Found { sent, watch: invariant.clone(), answer }));
    let sent = recorder.now();
    let answer = access
        .read_object(&object)
        .await
        .map(|found| condition::object::check(&object, found).err().as_ref().map(cause))
        .into();
    // An answer that took long may come from a second apiserver, and says nothing of the time when it was asked for.
    if recorder.now() - sent > PERIOD {
        record(sent, Answer::Error("no answer in time".into()));
        record(recorder.now(), answer);
    } else {
        record(sent, answer);
    }
}

pub async fn run_command(cluster: Arc<Cluster>, command: Arc<Command>, invariant: String) {
    let sent = cluster.recorder.now();
    let run = async |node| {
        let ran = condition::command::run_on(&command, &cluster, node).await;
        let matched = ran.as_ref().ok().and_then(|(_, matched)| *matched);
        let answer = ran.map(|(output, _)| output).into();
        cluster.recorder.record(Event::Ran(Box::new(Ran { sent, watch: invariant.clone(), node, answer, matched })));
    };
    join_all(resolve(&cluster, &command.node).await.into_iter().map(&run)).await;
}

/// Lines from the first boot do not count.
pub async fn read_logs(cluster: Arc<Cluster>, lines: Lines, invariant: String) {
    let mut cursor = cluster.logs.ends().borrow().clone();
    loop {
        cluster
            .recorder
            .sleep(if lines.node.iter().all(|target| target.name().is_some()) { LOG_PERIOD } else { PERIOD })
            .await;
        let nodes = resolve(&cluster, &lines.node).await;
        if nodes.is_empty() != lines.node.is_empty() {
            continue;
        }
        // All logs are read on, so that a node that takes up a role brings no backlog with it.
        let Ok(mut read) = condition::log::matching_lines(&lines, &cluster.logs, &mut cursor) else { return };
        read.retain(|(slot, _)| nodes.is_empty() || nodes.contains(&slot.node));
        for (slot, matched) in &read {
            if let Some(first) = matched.first() {
                let logged =
                    Logged { watch: invariant.clone(), slot: *slot, count: matched.len(), first: brief(first, 500) };
                cluster.recorder.record(Event::Logged(logged));
            }
        }
        cluster.recorder.record(Event::LogsRead(LogsRead { watch: invariant.clone(), logs: read.len() }));
    }
}
