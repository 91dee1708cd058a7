//! Each apiserver's Priority and Fairness seats, from its metrics.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Result, ensure};

use rollproof_cluster::cluster::Cluster;
use rollproof_core::component::Component;
use rollproof_core::history::{Event, Level, Seats};
use rollproof_core::node::{NodeName, Slot};

use crate::condition::metric::samples;

pub async fn read(cluster: Arc<Cluster>, node: NodeName) {
    let sent = cluster.recorder.now();
    let answer =
        cluster.fetch(Slot::new(node, Component::Apiserver), "/metrics").await.and_then(|page| levels(&page)).into();
    cluster.recorder.record(Event::Seats(Seats { sent, node, answer }));
}

fn levels(page: &str) -> Result<BTreeMap<String, Level>> {
    let mut levels = BTreeMap::<String, Level>::new();
    let mut add = |series, field: fn(&mut Level) -> &mut f64| {
        for (mut labels, value) in samples(page, series) {
            // The label was `priorityLevel` at first.
            let name = labels.remove("priority_level").or_else(|| labels.remove("priorityLevel"));
            if let Some(name) = name.filter(|name| name != "exempt") {
                *field(levels.entry(name).or_default()) += value;
            }
        }
    };
    add("apiserver_flowcontrol_current_executing_requests", |level| &mut level.executing);
    add("apiserver_flowcontrol_request_execution_seconds_sum", |level| &mut level.seconds);
    ensure!(!levels.is_empty(), "it has no Priority and Fairness metrics");
    Ok(levels)
}
