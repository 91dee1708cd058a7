//! The invariants that catch a controller or watch that gets no events, each seen violated on a real cluster.

use serde_json::json;

use crate::helpers::*;

const SCHEDULER: &str = "node: cp-1, component: kube-scheduler";
const MANAGER: &str = "node: cp-1, component: kube-controller-manager";

#[test]
#[ignore = "nightly"]
fn a_frozen_controller_leaves_its_work_undone() {
    let run = scenario(
        "kubernetes: 1.34.3, controlPlanes: 1, flags: {kube-scheduler: &alone [--leader-elect=false], kube-controller-manager: *alone}",
        &[
            "wait: {log: {component: kube-controller-manager, matches: 'Caches are synced.*garbage collector'}}",
            &format!("pause: {{{SCHEDULER}, for: 9s, id: scheduler}}"),
            &format!("pause: {{{MANAGER}, for: 9s, id: manager}}"),
        ],
        "invariants:
  - controllers-progress: {name: binding, within: 4s, window: {during: scheduler}}
  - csr-approved: {name: csrs, within: 4s, window: {during: manager}}
  - controllers-progress: {name: pods, within: 4s, window: {during: manager}}
  - controllers-progress: {within: 30s}
  - csr-approved: {within: 30s}
  - watch-current: {within: 4s}",
    );
    let shown = run.exits(1);
    assert!(shown.contains("a pod was not bound") && shown.contains("logs/cp-1/kube-scheduler.log"), "{shown}");
    assert_eq!(run.violated(), ["binding", "csrs", "pods"]);
    assert!(!shown.contains("inconclusive"), "{shown}");
}

fn vanishing(balancer: &str) -> crate::run::Run {
    scenario(
        &format!("kubernetes: 1.34.3, controlPlanes: 1, bootstrap: true, balancer: {{{balancer}}}"),
        &["hand-over", "remove-bootstrap: vanish"],
        "invariants: [{watch-current: {name: http1, protocols: http1, within: 50s}}, {watch-current: {name: http2, protocols: http2, within: 50s}}]",
    )
}

#[test]
#[ignore = "nightly"]
fn only_pings_end_a_watch_on_a_vanished_apiserver() {
    let run = vanishing("");
    run.exits(1);
    assert_eq!((run.violated(), &run.result()["invariants"][1]["verdict"]), (vec!["http1".to_owned()], &json!("held")));
}

#[test]
#[ignore = "nightly"]
fn an_idle_timeout_ends_it_too() {
    vanishing("idleTimeout: 5s").exits(0);
}

#[test]
fn a_client_is_moved_to_the_bootstrap_node_which_then_goes_cleanly() {
    let reaches = |node| {
        now("balancer", &format!("ss -Htn state established dst $(getent hosts {node} | cut -d ' ' -f 1) | grep ."))
    };
    let run = scenario(
        "kubernetes: 1.34.3, controlPlanes: 1, bootstrap: true, controllersVia: balancer",
        &[
            &reaches("bootstrap"),
            "hand-over",
            &format!("connect: {{{SCHEDULER}, to: cp-1}}"),
            &format!("remove-bootstrap: {{clients: {{{SCHEDULER}}}}}"),
            &now("cp-1", &not("busybox ping -c 1 -W 1 bootstrap")),
        ],
        "invariants: [watch-current, etcd-members-match, no-lost-writes]",
    );
    run.exits(0);
    let faults = run.result()["faults"].to_string();
    assert!(faults.contains("none but to cp-1") && faults.contains("none but to bootstrap"), "{faults}");
}

#[test]
#[ignore = "nightly"]
fn a_client_that_is_not_connected_makes_the_removal_miss() {
    let steps = ["hand-over", &format!("remove-bootstrap: {{how: vanish, clients: {{{SCHEDULER}}}}}")];
    let run = scenario("kubernetes: 1.34.3, controlPlanes: 1, bootstrap: true", &steps, HARMLESS);
    assert!(run.exits(3).contains("has 0 connections through the balancer"));
}
