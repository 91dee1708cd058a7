//! Real runs that once got a wrong verdict. Each history is cut down to the events that its invariants read.

use serde_json::Value;

use crate::common::without_engine;

#[track_caller]
fn check(name: &str, wanted: &[(&str, &str)]) {
    let folder = format!("{}/tests/fixtures/verdicts/{}", env!("CARGO_MANIFEST_DIR"), name.replace('_', "-"));
    let output = without_engine(&["check", &folder, "--format", "json"]).output().unwrap();
    let result: Value = serde_json::from_slice(&output.stdout).unwrap();
    for (name, verdict) in wanted {
        let invariant = result["invariants"].as_array().unwrap().iter().find(|invariant| invariant["name"] == *name);
        assert_eq!(invariant.unwrap()["verdict"], *verdict, "{invariant:?}");
    }
    assert_eq!(result["doubts"], Value::Array(Vec::new()));
}

macro_rules! runs {
    ($($name:ident: $($invariant:literal is $verdict:ident),+;)*) => {
        $(#[test]
        fn $name() {
            check(stringify!($name), &[$(($invariant, stringify!($verdict))),+]);
        })*
    };
}

runs! {
    quorum_lost_at_the_end: "etcd-quorum" is violated;
    quorum_lost_from_the_start: "etcd-quorum" is violated;
    frozen_standby: "upgrade-complete" is violated;
    crash_every_seven_seconds: "no-crash-loop" is violated;
    metric_of_a_crashed_node: "metric" is inconclusive, "named" is inconclusive;
    kubelet_restarts_its_pods: "workloads-undisturbed" is violated;
    workload_with_no_node: "workloads-undisturbed" is inconclusive;
    early_progress_mark: "etcd-watch-complete" is violated;
    leaders_under_two_locks: "leader-elected" is violated;
    removed_api_version: "objects-survive" is held;
    keys_that_are_hidden: "linearizable" is held;
    control_plane_under_kubeadm: "nodes-ready" is held;
    busy_removed_gate: "upgrade-complete" is violated, "no-crash-loop" is violated;
    busy_refused_eviction: "upgrade-complete" is violated;
    busy_webhook_blocks_pods: "controllers-progress" is violated;
    busy_dead_connection: "csr-approved" is violated;
    busy_seat_leak: "no-seat-leak" is violated;
    busy_expired_probe: "upgrade-complete" is violated;
    busy_election: "etcd-quorum" is violated;
    busy_queue_in_a_sound_upgrade: "api-available" is inconclusive;
}
