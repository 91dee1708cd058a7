//! Real kubelets, and draining them.

use crate::helpers::*;

const APP: &str = "apply:
      - apiVersion: apps/v1
        kind: Deployment
        metadata: {name: app}
        spec:
          selector: {matchLabels: {app: app}}
          template: {metadata: {labels: {app: app}}, spec: {containers: [{name: app, image: 'rollproof.local/busybox:1'}]}}
      - {apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: app}, spec: {minAvailable: 1, selector: {matchLabels: {app: app}}}}";
const RUNS: &str = "wait: {object: {kind: Deployment, name: app, field: status.readyReplicas, equals: 1}}";

fn host_sysctls() -> Vec<String> {
    let names =
        ["vm/overcommit_memory", "vm/panic_on_oom", "kernel/panic", "kernel/panic_on_oops", "kernel/keys/root_maxkeys"];
    names.iter().filter_map(|name| std::fs::read_to_string(format!("/proc/sys/{name}")).ok()).collect()
}

#[test]
#[ignore = "nightly"]
fn a_budget_stalls_the_drain_until_it_is_lifted() {
    let before = host_sysctls();
    let run = scenario(
        "kubernetes: 1.33.4, controlPlanes: 1, workers: 1",
        &[
            APP,
            RUNS,
            "upgrade: {to: 1.34.3, nodes: cp-1}",
            "upgrade: {to: 1.34.3, nodes: worker-1, timeout: 5s}",
            "{delete: {kind: PodDisruptionBudget, name: app}, id: lifted}",
            "upgrade: {to: 1.34.3, nodes: worker-1}",
            RUNS,
            &soon("worker-1", "ctr -n k8s.io tasks list | grep -c RUNNING | grep 2"),
        ],
        "invariants: [upgrade-complete, {upgrade-complete: {name: afterwards, window: {after: lifted}}}, nodes-ready, no-crash-loop]",
    );
    assert!(run.exits(1).contains("disruption budget"));
    assert_eq!(
        (run.violated(), run.result()["doubts"].clone()),
        (vec!["upgrade-complete".to_owned()], serde_json::json!([]))
    );
    assert_eq!(host_sysctls(), before);
}

#[test]
#[ignore = "nightly"]
fn a_crashed_worker_is_not_ready_and_runs_its_pod_again_after_a_boot() {
    let run = scenario(
        "kubernetes: 1.34.3, controlPlanes: 1, workers: 1, flags: {kube-controller-manager: [--node-monitor-grace-period=12s, --node-monitor-period=1s]}",
        &[
            APP,
            RUNS,
            "{crash: worker-1, for: 25s, id: down}",
            RUNS,
            &soon("worker-1", "ctr -n k8s.io tasks list | grep -c RUNNING | grep 2"),
        ],
        "invariants: [{nodes-ready: {within: 5s}}, {nodes-ready: {name: again, within: 5s, window: {after: down}, eventually: 1m}}]",
    );
    run.exits(1);
    assert_eq!(
        (run.violated(), run.result()["doubts"].clone()),
        (vec!["nodes-ready".to_owned()], serde_json::json!([]))
    );
}
