//! What the observers record, where a verdict depends on their looking in the right place.

use std::collections::BTreeSet;

use crate::helpers::*;

#[test]
fn an_expectation_is_late_only_if_time_ran_out() {
    let run = scenario(
        ONE,
        &[
            "expect: {etcd-get: {key: a, equals: b}}",
            "expect: {command: {node: etcd-1, run: 'echo timed out; false'}}",
            "expect: {command: {node: etcd-1, run: 'mkdir /tmp/once'}, within: 5s, throughout: 5s}",
            "expect: {etcd-get: {key: a, equals: b}, within: 300ms}",
            "expect: {command: {node: etcd-1, run: 'sleep 9', timeout: 300ms}}",
            "pause: etcd-1",
            "expect: {etcd-get: {node: etcd-1, key: a, timeout: 300ms}}",
            "heal",
        ],
        "invariants: [expectations]",
    );
    run.exits(1);
    let late: Vec<_> = run.events("expected").iter().map(|expected| expected["late"] == true).collect();
    assert_eq!(late, [false, false, false, true, true, true]);
}

#[test]
fn two_keys_that_are_hidden_stay_two() {
    let [alice, bob] = ["alice0000000", "bob000000000"].map(|name| format!("/sessions/eyJhbGciOiJIUzI1NiJ9.{name}"));
    let steps = [
        format!("etcd-put: {{key: {alice}, value: a}}"),
        format!("etcd-put: {{key: {bob}, value: b}}"),
        format!("etcd-get: {{key: {alice}, equals: a}}"),
        "etcd-get: {key: /sessions/eyJ, prefix: true, count: 2}".to_owned(),
    ];
    let run = scenario(ONE, &steps.each_ref().map(String::as_str), "quiet: true\ninvariants: [linearizable]");
    run.exits(0);
    assert!(!std::fs::read_to_string(run.folder.join("history.jsonl")).unwrap().contains("alice"));
}

#[test]
#[ignore = "nightly"]
fn an_object_outlives_its_api_version_under_an_endpoints_lock() {
    let run = scenario(
        "kubernetes: 1.21.2, controlPlanes: 1, flags: {kube-scheduler: [--leader-elect-resource-lock=endpoints]}",
        &[
            "guard: {command: {node: {holderOf: kube-scheduler}, run: 'true'}}",
            "apply: {apiVersion: networking.k8s.io/v1beta1, kind: Ingress, metadata: {name: a}, spec: {backend: {serviceName: web, servicePort: 80}}}",
            "apply: {apiVersion: extensions/v1beta1, kind: Ingress, metadata: {name: b}, spec: {backend: {serviceName: web, servicePort: 80}}}",
            "upgrade: {to: 1.22.4, stopTimeout: 3s}",
        ],
        "invariants: [objects-survive, upgrade-complete, no-seat-leak]",
    );
    run.exits(0);
    let readings = run.events("leases");
    let samples = readings.iter().filter_map(|reading| reading["answer"]["ok"].as_array()).flatten();
    let locks: BTreeSet<_> = samples.map(|lease| (lease["name"].as_str().unwrap(), lease["lock"].as_str())).collect();
    assert_eq!(locks, [("kube-controller-manager", None), ("kube-scheduler", Some("Endpoints"))].into());
    assert!(run.events("seats").iter().any(|seats| seats["answer"]["ok"]["workload-low"]["seats"].is_number()));
}

#[test]
#[ignore = "nightly"]
fn a_watch_cache_does_not_hide_what_a_restore_lost() {
    let steps = ["etcd-snapshot", "observe: 3s", "etcd-restore", "observe: 5s"];
    let run = scenario("kubernetes: 1.34.3, controlPlanes: 1", &steps, "invariants: [no-lost-writes]");
    run.exits(1);
    let restored = run.events("step-began").iter().find(|step| step["step"] == "3").unwrap()["at"].as_f64().unwrap();
    let is_lost = |request: &serde_json::Value| {
        (restored - 2.0..restored - 1.0).contains(&request["sent"].as_f64().unwrap())
            && request["outcome"]["status"] == 201
    };
    let lost = run.events("request").into_iter().find(is_lost).unwrap()["write"].as_u64().unwrap();
    let present: Vec<(u64, u64)> = serde_json::from_value(run.events("audit")[0]["answer"]["ok"].clone()).unwrap();
    assert!(
        !present.is_empty() && !present.iter().any(|(first, last)| (*first..=*last).contains(&lost)),
        "{present:?}"
    );
}
