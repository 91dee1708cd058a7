//! `watch` and the external driver, on kept clusters.

use std::fs;

use serde_json::Value;

use crate::common::{exits, rollproof, without_engine};
use crate::kept::{Kept, of};

#[test]
#[ignore = "nightly"]
fn a_careful_script_holds_and_a_reckless_one_does_not() {
    // The step puts the new version's binaries within the script's reach.
    let kept = Kept::of("cluster: {kubernetes: 1.33.4}\nsteps: [{upgrade: {to: 1.34.3, nodes: [cp-3]}}]");
    let (id, script) = (kept.run.id(), concat!(env!("CARGO_MANIFEST_DIR"), "/tests/live/by-hand.sh"));
    let careful = kept.watch(0, &["--to", "1.34.3", "--", "sh", script, &id, "1.34.3", "careful"]);
    for name in ["api-available", "leader-elected", "no-429-storm", "no-lost-writes", "upgrade-complete"] {
        assert_eq!(of(&careful, name)["verdict"], "held", "{name}");
    }
    let mut reckless = rollproof(&["watch", "--kubeconfig", &kept.kubeconfig, "--out"]);
    reckless.arg(kept.path("watched")).args(["--", "sh", script, &id, "1.34.3", "reckless"]);
    assert_eq!(of(&kept.judged(1, &mut reckless), "api-available")["verdict"], "violated");
}

#[test]
#[ignore = "nightly"]
fn a_command_must_change_something_and_may_return_before_it_has() {
    let kept = Kept::of("cluster: {kubernetes: 1.34.3, controlPlanes: 1}");
    let watch = |arguments: &str| {
        let mut command = rollproof(&["watch", "--read-only", "--kubeconfig", &kept.kubeconfig, "--out"]);
        command.arg(kept.path("watched")).args(arguments.split(' ')).output().unwrap();
        let history = fs::read_to_string(kept.path("watched/history.jsonl")).unwrap();
        let result: Value = serde_json::from_slice(&fs::read(kept.path("watched/result.json")).unwrap()).unwrap();
        (history.contains("nothing-changed"), of(&result, "upgrade-complete").clone())
    };
    assert!(watch("-- true").0 && watch("--to 1.34.3 -- true").0);
    let (is_unchanged, judged) = watch("--to 1.34 --allow-no-change --max-failed 0 -- true");
    assert!(!is_unchanged && judged["verdict"] == "held", "{judged}");
    assert!(fs::read_to_string(kept.path("watched/scenario.yaml")).unwrap().contains("maxFailed: 0"));

    let (_, judged) = watch("--to 1.99 --timeout 4s -- true");
    assert!(judged["verdict"] == "violated" && judged.to_string().contains("reports 1.34.3, not 1.99"), "{judged}");

    let patch = r#"{"spec":{"holderIdentity":"another"}}"#;
    assert!(!watch(&format!("-- {} -n kube-system patch lease kube-scheduler -p {patch}", kept.kubectl)).0);
}

#[test]
fn credentials_commands_and_what_cannot_be_seen() {
    let kept = Kept::of("cluster: {kubernetes: 1.34.3, controlPlanes: 1}");

    let failed = kept.watch(1, &["--keep-output", "--", "sh", "-c", "echo \"it's $((6 * 7))\"; exit 3"]);
    assert_eq!(of(&failed, "upgrade-complete")["verdict"], "violated");
    assert_eq!(fs::read_to_string(kept.path("watched/logs/commands/upgrade.log")).unwrap(), "it's 42\n");
    assert_eq!(of(&failed, "no-lost-writes")["verdict"], "held");
    assert_eq!(of(&failed, "etcd-quorum")["observable"], false);

    // An administrator is exempt from throttling.
    let read_only = kept.watch(0, &["--read-only", "--allow-no-change", "--", "sh", "-c", "true"]);
    assert!(["no-429-storm", "no-lost-writes"].iter().all(|name| of(&read_only, name)["observable"] == false));

    // This account could not write if it tried, and its token comes from a plugin, in a context that is not current.
    kept.kubectl("create serviceaccount reader");
    kept.kubectl("create clusterrolebinding reader --clusterrole=view --serviceaccount=default:reader");
    let credential = serde_json::json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential",
        "status": {"token": kept.kubectl("create token reader").trim()}});
    fs::write(kept.path("credential"), credential.to_string()).unwrap();
    kept.kubectl(&format!(
        "config set-credentials reader --exec-api-version=client.authentication.k8s.io/v1 --exec-interactive-mode=Never \
         --exec-command=cat --exec-arg={}",
        kept.path("credential").display()
    ));
    kept.kubectl("config set-context reader --cluster=rollproof --user=reader");
    let reader = kept.watch(0, &["--context", "reader", "--read-only", "--allow-no-change", "--", "true"]);
    assert_eq!(of(&reader, "no-429-storm")["verdict"], "held");
    assert!(of(&reader, "leader-elected")["summary"].as_str().unwrap().contains("forbidden"));

    let scenario = kept.path("provider.yaml");
    let text = format!(
        "{{apiVersion: rollproof/v1, kind: Scenario, name: provider, params: {{provider: old}},
  cluster: {{driver: external, external: {{kubeconfig: ./made, setUp: [cp, {}, made], upgrade: [echo, $provider],
    allowNoChange: true, keepOutput: true, tearDown: [rm, made]}}}},
  steps: [{{upgrade: {{to: 1.34}}}}], invariants: [upgrade-complete, watch-current, csr-approved]}}",
        kept.kubeconfig
    );
    fs::write(&scenario, text).unwrap();
    let mut run = without_engine(&["run", "provider.yaml", "--set", "provider=new", "--allow-commands", "--out"]);
    let result = kept.judged(3, run.arg(kept.path("watched")).current_dir(kept.path("")));
    assert!(
        ["upgrade-complete", "watch-current"].iter().all(|name| of(&result, name)["verdict"] == "held"),
        "{result}"
    );
    assert_eq!(of(&result, "csr-approved")["observable"], false);
    assert_eq!(fs::read_to_string(kept.path("watched/logs/commands/upgrade.log")).unwrap(), "new\n");
    assert!(!kept.path("made").exists());

    // A command that cannot be run says nothing of the cluster. After one that fails, no other runs.
    for (command, code) in [("no-such-program", 4), ("'false'", 1)] {
        let text = format!(
            "{{apiVersion: rollproof/v1, kind: Scenario, name: provider, invariants: [upgrade-complete],
  cluster: {{driver: external, external: {{kubeconfig: {}, upgrade: [{command}]}}}},
  steps: [{{upgrade: {{}}}}, {{upgrade: {{}}}}]}}",
            kept.kubeconfig
        );
        fs::write(&scenario, text).unwrap();
        exits(
            code,
            without_engine(&["run", "provider.yaml", "--allow-commands", "--out", "twice"]).current_dir(kept.path("")),
        );
        let history = fs::read_to_string(kept.path("twice/history.jsonl")).unwrap();
        assert_eq!(history.matches("rollout-began").count(), usize::from(code == 1), "{command}");
    }
}
