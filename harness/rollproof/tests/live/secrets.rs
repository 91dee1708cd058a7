//! A run's folder gets uploaded.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use regex::Regex;

use crate::common::{exits, rollproof};
use crate::processes::files_under;
use crate::run::Run;

#[test]
#[ignore = "nightly"]
fn no_key_or_token_reaches_the_folder() {
    const USER_SECRET: &str = "a-credential-of-the-user";
    // The commands print secrets on purpose, and the apiserver logs its flags and the bodies of its own requests.
    let run = Run::of(&format!(
        "cluster:
  kubernetes: 1.34.3
  controlPlanes: 1
  workers: 1
  vault: {{}}
  flags: {{kube-controller-manager: [--v=8], kubelet: [--v=8]}}
steps:
  - request: {{path: /api/v1/namespaces/kube-system/secrets}}
  - command: {{node: cp-1, keepOutput: true, run: 'cat /etc/kubernetes/pki/sa.key'}}
invariants:
  - {{name: key, command: {{node: cp-1, keepOutput: true, run: 'cat /etc/kubernetes/pki/ca.key', matches: 'BEGIN P.*KEY'}}}}
  - {{name: kubeconfig, command: {{node: cp-1, keepOutput: true, run: 'grep key-data /etc/kubernetes/admin.conf'}}}}
  - {{name: user-secret, command: {{node: cp-1, keepOutput: true, run: 'echo {USER_SECRET}'}}}}"
    ));
    exits(0, run.command().env("CI_JOB_TOKEN", USER_SECRET));
    // Keys, in PEM and in base64; service accounts', Vault's and bootstrap tokens.
    let shapes =
        r"PRIVATE KEY|UFJJVkFURSBLRV|BSSVZBVEUgS0V|QUklWQVRFIEtF|eyJhbGci|hvs\.\w|\b[a-z0-9]{6}\.[a-z0-9]{16}\b";
    let secret = Regex::new(&format!("(?:{shapes}|{USER_SECRET}).{{0,40}}")).unwrap();
    for file in files_under(&run.folder) {
        let text = String::from_utf8_lossy(&fs::read(&file).unwrap()).into_owned();
        assert_eq!(secret.find(&text).map(|found| found.as_str()), None, "{}", file.display());
        assert!(!file.ends_with("history.jsonl") || text.matches("<hidden-").count() >= 3);
    }
}

/// Each canary has a number of its own, so that a failure tells where the leak is.
const CANARIES: &str = r#"params: {pin: unset, token: unset}
cluster:
  kubernetes: 1.34.3
  controlPlanes: 1
  controllers:
    own: {binary: ./own.sh, manifests: ./secret.yaml, env: {ANY_NAME: CANARY01environment}}
steps:
  - apply: {apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {a: CANARY02 inline, b: CANARY3, c: CANARY11x$pin}}
  - patch: {kind: Secret, name: db, merge: {data: {d: Q0FOQVJZMDRwYXRjaGVk}}}
  - request: {method: POST, path: /api/v1/namespaces/default/secrets, body: {metadata: {name: raw}, stringData: {a: CANARY05posted}}}
  - apply: {apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: a, image: a, env: [{name: A, value: CANARY06pod}]}]}}
  - wait: {object: {kind: Secret, name: made}}
  - request: {path: '/api/v1/secrets?fieldSelector=metadata.name=made'}
  - request: {path: /api/v1/namespaces/default/secrets/made, headers: {Accept: application/yaml}}
  - watch: {path: /api/v1/namespaces/default/secrets}
    id: all
  - replace-file: {node: cp-1, path: /etc/kubernetes/pki/ca.key, content: CANARY07key, for: 10ms}
  - command: {node: cp-1, run: 'printf CAN; echo ARY08printed', matches: RY08}
  - command: {node: cp-1, keepOutput: true, run: 'base64 /etc/kubernetes/pki/sa.key; echo $token | base64; echo readable'}
  - expect: {object: {kind: Secret, name: made, field: data.a, equals: other}}
  - expect: {object: {kind: Secret, name: db, field: data.b, equals: Q0FOQVJZMw==}}
  - expect: {watched: {watch: all, lacks: made}}
  - expect: {etcd-get: {key: /registry/secrets/default/made, lacks: 'C[A]NARY\w+'}}
  - expect: {command: {node: cp-1, run: 'printf CAN; echo ARY09failed; false'}}
invariants: [expectations]"#;

/// Prints its environment and a Secret that it reads, as a careless operator would, and makes one of its own.
const CONTROLLER: &str = r#"#!/bin/sh
account=/var/run/secrets/kubernetes.io/serviceaccount
api() { curl -s --cacert $account/ca.crt -H "Authorization: Bearer $(cat $account/token)" -H 'Content-Type: application/json' "$@"; }
secrets=https://$KUBERNETES_SERVICE_HOST:$KUBERNETES_SERVICE_PORT/api/v1/namespaces/default/secrets
env; cat $account/token $KUBECONFIG; api $secrets/from-file
api -o /dev/null $secrets -d '{"metadata": {"name": "made"}, "stringData": {"a": "CANARY10made"}}'
exec sleep 600"#;

#[track_caller]
fn assert_no_canary(folder: &Path) {
    let encoded = ["CANARY", " CANARY", "  CANARY"].map(|text| BASE64_STANDARD.encode(format!("{text}  ")));
    // The characters that the word alone decides, at each of its three places among the bytes.
    let forms = [
        &encoded[0][..8],
        &encoded[1][2..9],
        &encoded[2][3..10],
        "CANARY",
        "PRIVATE KEY",
        "UFJJVkFURSBLRV",
        "eyJhbGci",
    ];
    for file in files_under(folder) {
        let text = String::from_utf8_lossy(&fs::read(&file).unwrap()).into_owned();
        let leak = text.lines().find(|line| forms.iter().any(|form| line.contains(form)));
        assert_eq!(leak, None, "{}", file.display());
    }
}

#[test]
fn no_canary_reaches_the_folder_and_it_replays_on_another_machine() {
    let run = Run::of(CANARIES);
    let (here, there) = (run.folder.parent().unwrap(), run.folder.parent().unwrap().with_extension("moved"));
    fs::write(here.join("own.sh"), CONTROLLER).unwrap();
    fs::set_permissions(here.join("own.sh"), fs::Permissions::from_mode(0o755)).unwrap();
    let secret = "{apiVersion: v1, kind: Secret, metadata: {name: from-file}, stringData: {a: CANARY12file}}";
    fs::write(here.join("secret.yaml"), secret).unwrap();
    let set = ["--set", "pin=CANARY13", "--set", "token=CANARY14variable"];
    exits(1, run.command().args(set).env("CI_JOB_TOKEN", "CANARY14variable"));
    assert_no_canary(&run.folder);
    let is_met: Vec<_> = run.events("expected").iter().map(|expected| expected["unmet"].is_null()).collect();
    assert_eq!(is_met, [false, true, false, false, false]);
    assert!(
        run.events("ran")[1].to_string().contains("readable")
            && run.log("own", "controller").contains("ANY_NAME=<hidden-")
    );
    // What was typed is in no file.
    assert!(exits(2, rollproof(&["replay", "run"]).current_dir(here)).contains("a value that was hidden"));

    exits(1, &mut run.command());
    let _ = fs::remove_dir_all(&there);
    fs::rename(here, &there).unwrap();
    fs::rename(there.join("secret.yaml"), there.join("elsewhere.yaml")).unwrap();
    let replay = |code| exits(code, rollproof(&["replay", "run", "--out", "again"]).current_dir(&there));
    assert!(replay(2).contains("secret.yaml, with SHA-256"));
    fs::write(there.join("secret.yaml"), format!("{secret}\n")).unwrap();
    let shown = replay(1);
    assert!(
        shown.contains("The same invariants broke")
            && shown.contains("secret.yaml differs")
            && !shown.contains("own.sh differs"),
        "{shown}"
    );
    assert_no_canary(&there.join("again"));
}
