//! Scripted clients, and the invariants that judge them.

use crate::run::Run;

#[test]
fn etcd_operations_watches_and_leases() {
    let run = Run::of(
        r#"cluster: {driver: etcd}
steps:
  - etcd-watch: {key: k, node: etcd-follower, id: one}
  - etcd-watch: {key: big-, prefix: true, stream: one, id: many}
  - etcd-put: {key: k, value: a, id: first}
  - etcd-txn:
      compare: [{key: k, modRevision: first, value: a}]
      success: [{put: {key: k, value: "after {{first.revision}}"}}]
      succeeds: true
  - etcd-txn: {compare: {key: k, exists: false}, failure: {get: k}, succeeds: false, id: again}
  - etcd-get: {key: k, equals: "{{again.value}}", matches: 'after \d+'}
  - etcd-get: {key: k, revision: first, equals: a}
  - wait: {watched: {watch: one, events: 2}}
  - stop-reading: one
  - etcd-put: {key: "big-{{n}}", size: 50000, times: 20, atOnce: 4}
  - guard: {watched: {watch: many, maxEvents: 0}}
  - resume-reading: one
  - etcd-delete: {key: big-, prefix: true, id: cleared}
  - wait: {watched: {watch: many, events: 40, matches: "delete big-20 @"}}
  - etcd-compact: {revision: cleared}
  - etcd-get: {key: k, revision: first, error: compacted}
  - etcd-watch: {key: k, revision: {of: first, plus: 1}, id: late}
  - wait: {watched: {watch: late, ended: true, matches: compacted}}
  - close: many
  - etcd-grant: {ttl: 2s, id: session}
  - etcd-put: {key: lock, lease: session}
  - etcd-renew: {lease: session, every: 300ms, id: renewal}
  - expect: {etcd-get: {key: lock, count: 1}, throughout: 3s, id: kept}
  - close: renewal
  - expect: {etcd-get: {key: lock, absent: true}, within: 10s, id: dropped}
  - expect: {etcd-get: {key: k, equals: a}, id: wrong}
  - expect: {etcd-get: {key: slip, lacks: a}, id: unread}
invariants:
  - linearizable
  - etcd-consistent
  - etcd-watch-complete
  - etcd-leases-honoured
  - expectations: [kept, dropped]
  - expectations: {name: unmet, of: wrong}
  - expectations: {name: unseen, of: unread}
  - timing: {of: dropped, since: kept, min: 1s, max: 10s}
expect: {violated: [unmet, unseen]}"#,
    );
    let shown = run.exits(1);
    assert_eq!(run.violated(), ["unmet", "unseen"]);
    assert!(!shown.contains("inconclusive") && shown.contains("not `a`"), "{shown}");
}

#[test]
#[ignore = "nightly"]
fn a_restore_breaks_the_invariants_on_data_and_a_guard_that_fails_lets_none_hold() {
    let run = Run::of(
        "cluster: {driver: etcd, members: 1}
steps: [{observe: 1s}, etcd-snapshot, {observe: 3s}, etcd-restore, {observe: 5s}, {guard: {log: no such line, within: 1s}}]
invariants: [linearizable, etcd-consistent, etcd-watch-complete, no-crash-loop]",
    );
    assert!(run.exits(1).contains("the state that this guards was not reached"));
    assert_eq!(run.violated(), ["linearizable", "etcd-consistent", "etcd-watch-complete"]);
    assert_eq!(run.result()["invariants"][3]["verdict"], "inconclusive");
}

#[test]
#[ignore = "nightly"]
fn requests_watches_stubs_and_audit_logs() {
    let run = Run::of(
        r#"cluster: {kubernetes: 1.34.3, controlPlanes: 1, audit: true}
steps:
  - wait: {object: {kind: ServiceAccount, name: default}}
  - request: {method: POST, path: /api/v1/namespaces/default/serviceaccounts/default/token, body: {spec: {}}, id: minted}
  - request: {path: /api/v1/secrets, as: {token: minted}, status: 403, matches: "serviceaccount:default:default"}
  - guard: {log: {audit: {user: "system:serviceaccount:default:default", resource: secrets, status: 403}}}
  - watch: {path: /api/v1/namespaces/default/secrets, times: 3, id: readers}
  - request:
      method: POST
      path: /api/v1/namespaces/default/secrets
      body: {metadata: {name: "s-{{n}}"}}
      times: 20
      atOnce: 5
  - wait: {watched: {watch: readers, events: 20, maxEvents: 20, matches: s-20, ended: false}}
  - etcd-get: {key: /registry/secrets/default/, prefix: true, count: 20}
  - serve:
      port: 8443
      routes: [{review: deny, times: 1}, {review: allow, patch: [{op: add, path: /data, value: {by: stub}}]}]
  - apply:
      apiVersion: admissionregistration.k8s.io/v1
      kind: MutatingWebhookConfiguration
      metadata: {name: stub}
      webhooks:
        - name: stub.example.test
          clientConfig: {url: "https://balancer:8443/", caBundle: "{{ca}}"}
          objectSelector: {matchLabels: {a: b}}
          rules: [{operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [configmaps]}]
          admissionReviewVersions: [v1]
          sideEffects: None
  - wait:
      request: &make
        method: POST
        path: /api/v1/namespaces/default/configmaps
        body: {metadata: {generateName: c-, labels: {a: b}}}
        status: 400
        matches: the stub denies it
  - request: {<<: *make, status: 201, matches: '"by":"stub"', id: made}
  - delete: {kind: ConfigMap, name: "{{made.metadata.name}}"}
invariants: [apiservers-agree, objects-survive, workloads-undisturbed]"#,
    );
    run.exits(0);
    assert!(run.events("answered")[0]["body"].as_str().is_some_and(|body| !body.contains("eyJ")));
    assert!(run.log("balancer", "haproxy").contains("stub 8443: POST /"));
}

#[test]
#[ignore = "nightly"]
fn what_no_step_asked_for_harms_objects_and_workloads() {
    let run = Run::of(
        r#"cluster: {kubernetes: 1.34.3, controlPlanes: 1}
steps:
  - apply:
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: asked}}
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: unasked}}
  - {request: {path: /api/v1/namespaces/default/configmaps/asked}, id: first}
  - {request: {path: /api/v1/namespaces/default}, id: second}
  - apply:
      apiVersion: v1
      kind: ConfigMap
      metadata:
        name: of-two
        ownerReferences:
          - {apiVersion: v1, kind: ConfigMap, name: asked, uid: "{{first.metadata.uid}}"}
          - {apiVersion: v1, kind: Namespace, name: default, uid: "{{second.metadata.uid}}"}
  - delete: {kind: ConfigMap, name: asked}
  - wait: {request: {path: /api/v1/namespaces/default/configmaps/of-two, lacks: '"name":"asked"'}}
  - delete: {kind: ConfigMap, name: owner, namespace: rollproof-objects}
  - etcd-delete: /registry/configmaps/default/unasked
  - etcd-delete: /registry/pods/rollproof-workloads/db-0
invariants: [objects-survive, workloads-undisturbed]"#,
    );
    run.exits(1);
    let what = |index: usize| {
        let violations = run.result()["invariants"][index]["violations"].as_array().unwrap().clone();
        violations.iter().map(|violation| violation["what"].as_str().unwrap().to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(what(0), ["ConfigMap default/unasked was deleted unasked"]);
    assert_eq!(what(1), ["StatefulSet rollproof-workloads/db: its pod db-0 was replaced"]);
}
