//! The general steps, on one real control plane.

use crate::helpers::*;

#[test]
fn objects_requests_and_identities() {
    let path = "path: /api/v1/namespaces/default/configmaps/a";
    let run = scenario(
        "kubernetes: 1.34.3, controlPlanes: 1",
        &[
            "apply: [{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {k: one}}, {apiVersion: v1, kind: ServiceAccount, metadata: {name: bot}}]",
            &format!("request: {{{path}, matches: one}}"),
            "patch: {kind: ConfigMap, name: a, merge: {data: {k: two}}}",
            "wait: {object: {kind: ConfigMap, name: a, field: data.k, equals: two}, within: 5s}",
            "patch: {kind: ConfigMap, name: a, json: [{op: replace, path: /data/k, value: three}]}",
            &format!(
                "request: {{{path}, to: {{holderOf: kube-scheduler}}, as: {{user: bo, group: 'system:masters'}}, matches: three}}"
            ),
            &format!("request: {{{path}, as: alice, status: 403, matches: alice}}"),
            &format!("request: {{{path}, as: anonymous, status: 403, matches: 'system:anonymous'}}"),
            &format!("request: {{{path}, as: {{serviceAccount: bot}}, status: 403, matches: 'default:bot'}}"),
            "delete: {kind: ConfigMap, name: a}",
            "wait: {object: {kind: ConfigMap, name: a, absent: true}, within: 5s}",
            "repeat: {times: 3, steps: {command: {node: cp-1, run: echo >>/tmp/rounds}}}",
            "{command: {node: cp-1, run: 'false'}, if: false}",
            "command: {node: cp-1, run: wc -l </tmp/rounds, matches: ^3$}",
            "observe: 4s",
            &format!("request: {{{path}}}"),
            "kill: cp-1",
        ],
        "load: {controllers: {count: 3, replicas: 2}}\ninvariants: [probes-truthful, no-seat-leak, leader-elected]",
    );
    let shown = run.exits(3);
    assert_eq!(run.result()["doubts"].as_array().unwrap().len(), 2, "{shown}");
    assert!(
        shown.contains("step 16 failed") && shown.contains("status 404") && shown.contains("an earlier step failed"),
        "{shown}"
    );
    for component in ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"] {
        let works = |probe: &serde_json::Value| probe["slot"]["component"] == component && probe["finding"] == "works";
        assert!(run.events("probe").iter().any(works), "{component}");
    }
    assert_eq!(run.events("leases")[0]["answer"]["ok"].as_array().unwrap().len(), 5);
}

#[test]
fn an_apiserver_that_is_ready_and_takes_no_write_is_untruthful_and_stalls_a_provider() {
    let run = scenario(
        "kubernetes: 1.34.3, controlPlanes: 1",
        &[
            "preflight: cp-1",
            "move-leadership: cp-1",
            "serve: {port: 8443, routes: {status: 500}}",
            "apply:
      apiVersion: admissionregistration.k8s.io/v1
      kind: ValidatingWebhookConfiguration
      metadata: {name: broken}
      webhooks:
        - {name: a.b.test, clientConfig: {url: 'https://balancer:8443/'}, sideEffects: None, admissionReviewVersions: [v1],
           rules: [{apiGroups: [''], apiVersions: [v1], resources: [configmaps], operations: ['*']}]}",
            "wait: {log: failed calling webhook}",
            "join: {timeout: 6s}",
            "promote: cp-2",
        ],
        "invariants: [{probes-truthful: {within: 4s}}, upgrade-complete]",
    );
    assert!(run.exits(1).contains("could not write to the API that cp-2 is to be joined"));
    assert_eq!(run.violated(), ["probes-truthful", "upgrade-complete"]);
    assert_eq!(run.events("rollout-began").len(), 3);
}
