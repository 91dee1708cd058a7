//! Broken clusters that once came out green, and real failures that were once blamed on a busy host.

use crate::contention::while_busy;
use crate::run::Run;

/// A leader goes on calling itself one for an election timeout.
const SLOW_ELECTIONS: &str =
    "cluster: {driver: etcd, flags: {etcd: [--election-timeout=5000, --heartbeat-interval=500]}}";

fn verdicts(run: &Run) -> Vec<String> {
    let invariants = run.result()["invariants"].as_array().unwrap().clone();
    invariants.iter().map(|invariant| invariant["verdict"].as_str().unwrap().to_owned()).collect()
}

#[test]
#[ignore = "nightly"]
fn a_quorum_that_is_lost_in_the_last_step_is_violated() {
    for last in ["{keep-down: etcd-follower}", "{partition: {node: etcd-leader}}"] {
        let steps = format!("steps: [{{observe: 2s}}, {{keep-down: etcd-follower}}, {last}]");
        Run::of(&format!("{SLOW_ELECTIONS}\n{steps}\ninvariants: [{{etcd-quorum: {{within: 3s}}}}]")).exits(1);
    }
}

#[test]
#[ignore = "nightly"]
fn a_crash_every_few_seconds_is_not_eventually_met() {
    let run = Run::of(
        r#"cluster: {driver: etcd, members: 1}
steps:
  - command: {node: etcd-1, run: "setsid sh -c 'while sleep 7; do pkill -KILL -x etcd; done' >/dev/null 2>&1 &"}
  - observe: 23s
invariants: [{no-crash-loop: {eventually: 30s}}]"#,
    );
    run.exits(1);
}

#[test]
#[ignore = "nightly"]
fn a_metric_of_a_crashed_node_does_not_hold() {
    let run = Run::of(
        "cluster: {driver: etcd}
steps: [{observe: 3s}, {crash: etcd-2}, {observe: 8s}]
invariants:
  - metric: {component: etcd, series: etcd_server_has_leader, min: 1, within: 5s}
  - metric: {name: named, node: [etcd-1, etcd-2], component: etcd, series: etcd_server_has_leader, min: 1, within: 5s}",
    );
    run.exits(3);
    assert_eq!(verdicts(&run), ["inconclusive"; 2]);
}

#[test]
#[ignore = "nightly"]
fn a_progress_mark_from_before_a_watch_starts_is_violated() {
    for (etcd, code) in [("3.5.16", 1), ("3.5.30", 0)] {
        let run = Run::of(&format!(
            "quiet: true
cluster: {{driver: etcd, members: 1, etcd: {etcd}}}
steps: [{{etcd-put: k}}, {{etcd-watch: {{key: k, revision: 100, id: future}}}}, {{etcd-progress: future}}, {{observe: 2s}}]
invariants: [etcd-watch-complete]"
        ));
        run.exits(code);
    }
}

#[test]
#[ignore = "nightly"]
fn a_component_that_cannot_start_is_not_blamed_on_a_busy_host() {
    let run = Run::of(
        "cluster:
  kubernetes: 1.33.4
  controlPlanes: 1
  flags: {kube-controller-manager: [--feature-gates=PodDisruptionConditions=true]}
steps: [{upgrade: {to: 1.34.3, timeout: 40s}}]
invariants: [upgrade-complete, no-crash-loop]",
    );
    let shown = while_busy(1, || run.exits(1));
    assert_eq!(run.violated(), ["upgrade-complete", "no-crash-loop"], "{shown}");
}
