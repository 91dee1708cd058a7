//! The command line, with no engine.
#![cfg(test)]

mod common;

use std::fs;
use std::path::Path;

use common::{exits, without_engine};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

#[test]
fn the_library_validates_and_is_listed() {
    let shown = exits(0, &mut without_engine(&["validate", &format!("{ROOT}/scenarios")]));
    assert!(shown.contains("rolling-upgrade.yaml: valid"), "{shown}");
    exits(0, &mut without_engine(&["validate", &format!("{ROOT}/docs/examples")]));
    assert!(exits(0, &mut without_engine(&["list"])).contains("single-node"));
    assert!(exits(0, &mut without_engine(&["test", "--list"])).contains("rolling-upgrade::single-node: test"));
}

#[test]
fn bad_input_exits_2_before_anything_starts() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("scenario.yaml"), "mine").unwrap();
    for (arguments, expected) in [
        (&["run", "rolling-upgade"][..], "did you mean `rolling-upgrade`?"),
        (&["run", "rolling-upgrade", "--variant", "single"], "did you mean `single-node`?"),
        (&["run", "rolling-upgrade", "--set", "to"], "PARAM=VALUE"),
        (&["run", "rolling-upgrade", "--set", "to=1.3"], "no Kubernetes 1.3"),
        (&["run", "rolling-upgrade", "--out", "."], "has a scenario.yaml that is not from a run"),
        (&["run", "rebuild-mid-upgrade", "--variant", "fixed", "--set", "driver=k3s"], "cp-2 has no kube-scheduler"),
        (&["run", "rebuild-mid-upgrade", "--set", "driver=external"], "cannot observe `etcd-quorum`"),
        (&["watch", "--kubeconfig", "none", "--", "true"], "cannot use"),
        (&["watch", "--max-outage", "soon", "--", "true"], "soon"),
        (&["check", "."], "not a run's folder"),
        (&["test", "no-such-case"], "no case was run"),
    ] {
        let shown = exits(2, without_engine(arguments).current_dir(&folder));
        assert!(shown.contains(expected), "{shown}");
    }
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    assert_eq!(fs::read_to_string(folder.path().join("scenario.yaml")).unwrap(), "mine");
}

#[test]
fn no_engine_exits_4_and_says_what_to_do() {
    for arguments in [&["run", "rolling-upgrade"][..], &["test", "etcd-upgrade"], &["clean"], &["doctor"]] {
        let shown = exits(4, &mut without_engine(arguments));
        assert!(shown.contains("no container engine answers") && shown.contains("docker info"), "{shown}");
    }
}

#[test]
fn a_case_that_cannot_run_is_not_passed() {
    let shown = exits(4, &mut without_engine(&["test", "--exact", "etcd-upgrade"]));
    assert!(shown.contains("0 passed; 0 failed; 1 ignored"), "{shown}");
}

/// A block that starts with `apiVersion` is a whole scenario. Any other is laid over a small one, field by field.
fn as_scenario(block: &str) -> String {
    let defaults = [
        "apiVersion: rollproof/v1",
        "kind: Scenario",
        "name: example",
        "cluster: {kubernetes: 1.33.4}",
        "steps: [{upgrade: {to: 1.34.3}}]",
        "invariants: [etcd-quorum]",
    ];
    let is_given = |default: &str| block.lines().any(|line| line.split(':').next() == default.split(':').next());
    let missing = defaults.into_iter().filter(|default| !block.starts_with("apiVersion") && !is_given(default));
    missing.map(|default| format!("{default}\n")).collect::<String>() + block
}

#[test]
fn every_example_in_the_manual_validates() {
    let folder = tempfile::tempdir().unwrap();
    let pages = fs::read_dir(format!("{ROOT}/docs")).unwrap().map(|entry| entry.unwrap().path());
    for page in pages.chain([Path::new(ROOT).join("README.md")]).filter(|page| page.extension() == Some("md".as_ref()))
    {
        for (number, after_fence) in fs::read_to_string(&page).unwrap().split("```yaml\n").enumerate().skip(1) {
            let name = format!("{}-{number}.yaml", page.file_stem().unwrap().display());
            fs::write(folder.path().join(name), as_scenario(after_fence.split("```").next().unwrap())).unwrap();
        }
    }
    exits(0, without_engine(&["validate", "."]).current_dir(&folder));
}
