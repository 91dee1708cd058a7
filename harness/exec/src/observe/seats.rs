//! Each apiserver's Priority and Fairness seats, from its metrics.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Result, ensure};

use rollproof_cluster::cluster::Cluster;
use rollproof_core::component::Component;
use rollproof_core::history::{Event, Level, Seats};
use rollproof_core::node::{NodeName, Slot};

use crate::condition::metric::samples;

/// The first came with 1.22, and is deprecated for the second. Releases that have both give them the same value.
const SEATS: [&str; 2] =
    ["apiserver_flowcontrol_request_concurrency_in_use", "apiserver_flowcontrol_current_executing_seats"];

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
    if let Some(series) = SEATS.into_iter().rfind(|series| samples(page, series).next().is_some()) {
        add(series, |level| level.seats.get_or_insert_default());
        levels.values_mut().for_each(|level| level.seats = level.seats.or(Some(0.0)));
    }
    ensure!(!levels.is_empty(), "it has no Priority and Fairness metrics");
    Ok(levels)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn seats_come_from_their_own_metric_under_either_name() {
        let seats = |names: &[&str]| {
            let line = |name: &&str| format!("{name}{{flow_schema=\"a\",priority_level=\"low\"}} 10\n");
            let page = "apiserver_flowcontrol_current_executing_requests{priority_level=\"low\"} 1\n".to_owned();
            let level = levels(&(page + &names.iter().map(line).collect::<String>())).unwrap()["low"];
            (level.executing, level.seats)
        };
        assert_eq!(seats(&[]), (1.0, None));
        for names in [&SEATS[..1], &SEATS[1..], &SEATS[..]] {
            assert_eq!(seats(names), (1.0, Some(10.0)));
        }
    }
}
