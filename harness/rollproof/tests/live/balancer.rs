//! Each fault of the balancer, seen from its clients.

use std::collections::BTreeSet;

use crate::helpers::*;

#[test]
fn balancer_faults() {
    let stopping = "signal: {node: cp-3, component: kube-apiserver, signal: TERM}";
    // An idle connection: cat ends when the balancer hangs up, and is timed out when it does not.
    let idles = |code: u8| {
        now("cp-1", &format!("bash -c 'exec 3<>/dev/tcp/balancer/6443; timeout 3 cat <&3'; [ $? = {code} ]"))
    };
    let failures = |test: &str| {
        let six =
            "for i in 1 2 3 4 5 6; do curl -fsk -m 1 -o /dev/null https://balancer:6443/readyz || echo; done | wc -l";
        soon("cp-1", &format!("[ $({six}) {test} ]"))
    };
    let run = run_steps(
        "kubernetes: 1.34.3, nodes: {cp-3: {flags: {kube-apiserver: [--shutdown-delay-duration=1m]}}}",
        &[
            "balancer-idle-timeout: 1s",
            &idles(0),
            "heal",
            &idles(124),
            "balancer-pin: cp-2",
            "{observe: 2s, id: pinned}",
            "heal",
            "{observe: 2s, id: free}",
            "parallel: [{balancer-restart: {}, for: 1s}, {sequence: [{observe: 500ms}, {command: {node: cp-1, run: 'curl -s balancer:6443', code: 7}}]}]",
            "wait: {request: /version}",
            // An apiserver that is stopping fails /readyz, and keeps its port open.
            stopping,
            "wait: {log: {node: balancer, matches: cp-3 is DOWN}}",
            &failures("= 0"),
            "balancer-check: tcp",
            &failures("-gt 0"),
            "heal",
            &failures("= 0"),
            "{keep-down: {node: cp-3, component: kube-apiserver}}",
            "{balancer-keep: cp-3, id: keep}",
            &failures("-gt 0"),
            "heal: keep",
            &failures("= 0"),
        ],
    );
    let served_during = |id: &str| {
        let began = run.events("step-began").into_iter().find(|step| step["id"] == id).unwrap()["at"].as_f64().unwrap();
        let is_meant = |request: &serde_json::Value| {
            request["to"] == "balancer"
                && request["connection"] == "new"
                && (began..began + 1.8).contains(&request["sent"].as_f64().unwrap())
        };
        run.events("request")
            .into_iter()
            .filter(is_meant)
            .map(|request| request["servedBy"].to_string())
            .collect::<BTreeSet<_>>()
    };
    assert_eq!(served_during("pinned"), ["\"cp-2\"".to_owned()].into());
    assert_eq!(served_during("free").len(), 3);
}

#[test]
#[ignore = "nightly"]
fn a_backend_that_is_down_stays_down_across_a_reload() {
    // A frozen apiserver's check takes seconds to fail, and until then HAProxy would send to it.
    let answers = "for i in 1 2 3 4 5 6; do curl -fsk -m 2 -o /dev/null https://balancer:6443/livez || exit 1; done";
    run_steps(
        "kubernetes: 1.34.3, controlPlanes: 3",
        &[
            "{pause: {node: cp-2, component: kube-apiserver}, id: frozen}",
            "wait: {log: {node: balancer, matches: cp-2 is DOWN}}",
            "balancer-idle-timeout: 1h",
            &now("cp-1", answers),
            "heal: frozen",
            "guard: {ready: {node: cp-2, component: kube-apiserver}, within: 30s}",
        ],
    );
}
