//! `watch` on a cluster that somebody cares about.

use std::fs;
use std::process::{Command, Stdio};

use nix::sys::signal::Signal;
use serde_json::json;

use crate::common::{exits, rollproof};
use crate::kept::{Kept, SMALL, of};
use crate::processes::{signal, wait_for};

#[test]
fn the_command_acts_on_the_context_that_is_watched_and_outlives_a_hang_up() {
    let prod = Kept::of(SMALL);
    let staging = prod.beside(SMALL);
    let files = [("prod", &prod), ("staging", &staging)].map(|(name, kept)| {
        let (cluster, user) = kept.access();
        let config = json!({"current-context": name, "clusters": [{"name": name, "cluster": cluster}],
            "users": [{"name": name, "user": user}], "contexts": [{"name": name, "context": {"cluster": name, "user": name}}]});
        fs::write(prod.path(name), config.to_string()).unwrap();
        prod.path(name)
    });
    let before = files.each_ref().map(|file| fs::read(file).unwrap());
    let script = format!(
        "touch began; sleep 2; {} create configmap upgraded && echo $KUBECONFIG $HELM_KUBECONTEXT >seen",
        prod.kubectl
    );
    let mut watch = Command::new("nohup");
    watch.args([
        env!("CARGO_BIN_EXE_rollproof"),
        "watch",
        "--context",
        "staging",
        "--allow-no-change",
        "--out",
        "watched",
    ]);
    watch.args(["--", "sh", "-c", &script]).current_dir(prod.path("")).env("HELM_KUBECONTEXT", "prod");
    watch.env("KUBECONFIG", std::env::join_paths([&prod.path("missing"), &files[0], &files[1]]).unwrap());
    let child = watch.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    wait_for(&prod.path("began"));
    signal(&child, Signal::SIGHUP);
    let output = child.wait_with_output().unwrap();
    let shown = String::from_utf8_lossy(&output.stderr);

    assert_eq!(output.status.code(), Some(0), "{shown}");
    assert!(shown.find("watching the context staging").unwrap() < shown.find("writing to the namespace").unwrap());
    assert_eq!([&prod, &staging].map(|kept| kept.kubectl("get configmaps").contains("upgraded")), [false, true]);
    let seen = fs::read_to_string(prod.path("seen")).unwrap();
    let (copy, helms_context) = seen.trim().split_once(' ').unwrap();
    assert!(helms_context == "staging" && !fs::exists(copy).unwrap(), "{seen}");
    assert!(files.each_ref().map(|file| fs::read(file).unwrap()) == before);
}

#[test]
fn the_printed_role_is_enough_in_a_users_namespace_and_nothing_of_theirs_goes() {
    let kept = Kept::of(SMALL);
    for line in ["namespace team", "-n team configmap write-1", "serviceaccount watcher"] {
        kept.kubectl(&format!("create {line}"));
    }
    let token = format!("{}\n", kept.kubectl("create token watcher").trim());
    fs::write(kept.path("token"), token).unwrap();
    let config = kept.kubeconfig_of(kept.access().0, json!({"tokenFile": "token"}));
    let arguments =
        |more: &[&'static str]| [&["--kubeconfig", &config, "--allow-no-change"], more, &["--", "true"]].concat();
    let refusal = |more| exits(4, rollproof(&["watch"]).args(arguments(more)).current_dir(kept.path("")));
    let shown = refusal(&[]);
    assert!(shown.contains("is forbidden") && shown.contains("--namespace") && !shown.contains("Status {"), "{shown}");

    kept.apply(&exits(0, &mut rollproof(&["watch", "--print-role", "--namespace", "team"])));
    kept.kubectl("create clusterrolebinding watcher --clusterrole=rollproof-watch --serviceaccount=default:watcher");
    kept.kubectl("create -n team rolebinding watcher --role=rollproof-watch --serviceaccount=default:watcher");
    let result = kept.watch(0, &arguments(&["--namespace", "team", "--label", "owner=platform"]));
    for name in ["api-available", "leader-elected", "no-429-storm", "no-lost-writes"] {
        assert_eq!(of(&result, name)["verdict"], "held", "{name}");
    }
    assert!(!result.to_string().contains("forbidden"), "{result}");
    // An administrator makes an account there too.
    kept.watch(0, &["--namespace", "team", "--allow-no-change", "--", "true"]);
    assert_eq!(kept.kubectl("get -n team configmaps -o name"), "configmap/kube-root-ca.crt\nconfigmap/write-1\n");

    for options in [&[][..], &["--read-only"]] {
        kept.kubectl("delete clusterrole rollproof-watch");
        kept.apply(&exits(0, rollproof(&["watch", "--print-role"]).args(options)));
        assert!(!kept.watch(0, &arguments(options)).to_string().contains("forbidden"), "{options:?}");
    }
}

#[test]
#[ignore = "nightly"]
fn nodes_are_watched_and_not_listed_and_those_that_were_not_ready_are_left_out() {
    let kept = Kept::of(SMALL);
    let node = |name: String, ready: &str| {
        json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name},
            "status": {"conditions": [{"type": "Ready", "status": ready}]}})
    };
    let old: Vec<_> = (0..520).map(|number| node(format!("old-{number}"), "False")).collect();
    kept.apply(&json!({"apiVersion": "v1", "kind": "List", "items": old}).to_string());
    // Stands for its kubelet.
    let lease = r#"{"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": "well"}, "spec": {"renewTime": "NOW"}}"#;
    let renew = format!(
        "for round in $(seq 90); do echo '{lease}' | sed s/NOW/$(date -u +%FT%T.%6NZ)/ | {} apply -n kube-node-lease -f - || exit; sleep 2; done",
        kept.kubectl
    );
    let mut kubelet = Command::new("sh")
        .args(["-c", &renew])
        .env("KUBECONFIG", &kept.kubeconfig)
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    kept.apply(&node("well".into(), "True").to_string());
    let lists = || -> u32 {
        let metrics = kept.kubectl("get --raw /metrics");
        let is_list = |line: &&str| {
            line.starts_with("apiserver_request_total") && ["\"nodes\"", "\"LIST\""].iter().all(|it| line.contains(it))
        };
        metrics.lines().filter(is_list).map(|line| line.rsplit(' ').next().unwrap().parse::<u32>().unwrap()).sum()
    };
    let (before, out) = (lists(), kept.path("watched"));
    let mut watch =
        rollproof(&["watch", "--read-only", "--kubeconfig", &kept.kubeconfig, "--allow-no-change", "--out"]);
    let output = watch.arg(&out).args(["--", "sleep", "25"]).output().unwrap();
    kubelet.kill().unwrap();
    kubelet.wait().unwrap();
    let result = serde_json::from_slice(&fs::read(out.join("result.json")).unwrap()).unwrap();
    let judged = of(&result, "nodes-ready");
    assert!(output.status.success() && judged["verdict"] == "held", "{result}");
    assert!(judged["summary"].as_str().unwrap().contains("not Ready beforehand, and not judged: old-0"), "{judged}");
    assert_eq!(lists() - before, 2, "one list, in two pages");

    // It is the watch that tells of a Node that fails.
    let fail = format!(
        r#"{} patch node well --subresource=status -p '{{"status":{{"conditions":[{{"type":"Ready","status":"False"}}]}}}}'"#,
        kept.kubectl
    );
    let scenario = json!({"apiVersion": "rollproof/v1", "kind": "Scenario", "name": "a", "steps": [{"upgrade": {}}],
        "cluster": {"driver": "external", "external": {"kubeconfig": kept.kubeconfig, "readOnly": true, "upgrade": ["sh", "-c", fail]}},
        "invariants": [{"nodes-ready": {"within": "3s"}}, "upgrade-complete"]});
    fs::write(kept.path("fail.yaml"), scenario.to_string()).unwrap();
    let shown = exits(1, rollproof(&["run", "fail.yaml", "--allow-commands"]).current_dir(kept.path("")));
    assert!(shown.contains("well was not Ready"), "{shown}");
}
