//! The command line, with no engine.
#![cfg(test)]

mod captures;
#[path = "../common/mod.rs"]
mod common;
mod engine;
mod files;
mod formats;
mod gate;
mod host_commands;
mod limits;
mod outcome;
#[path = "../common/processes.rs"]
mod processes;
mod reference;
mod strangers;
mod verdicts;

use std::fs;
use std::path::Path;

use common::{exits, without_engine};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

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
        (&["run", "rolling-upgrade", "--set", "to=1.3"], "cannot run Kubernetes 1.3"),
        (&["run", "rolling-upgrade", "--out", "."], "has a scenario.yaml that is not from a run"),
        (&["run", "capi-upgrade", "--set", "provider=./"], "has no core-components.yaml"),
        (&["run", "rebuild-mid-upgrade", "--set", "driver=external"], "cannot observe `etcd-quorum`"),
        (&["watch", "--kubeconfig", "none", "--", "true"], "cannot use"),
        (&["watch", "--kubeconfig", "none", "--", "kubeclt"], "kubeclt is not installed"),
        (&["watch", "--max-outage", "soon", "--", "true"], "soon"),
        (&["check", "."], "not a run's folder"),
        (&["test", "no-such-case"], "no case was run"),
        (&["test", "--tag", "nigthly"], "did you mean `nightly`?"),
        (&["test", "--matrix", "too=1.34"], "no scenario has the param `too`"),
        (&["test", "--matrix", "to=1.33", "--matrix", "to=1.34"], "`to` is given twice"),
        (&["test", "etcd-upgrade", "--matrix", "to=1.34"], "etcd-upgrade"),
        (&["test", "--shard", "3/2"], "1/2"),
        (&["report", "."], "holds none"),
        (&["replay", "."], "not a run's folder"),
        (&["hunt", "rolling-upgrade", "etcd-upgrade"], "one scenario"),
        (&["gate", "rolling-upgrade", "--baseline", "too=1.34.3", "--candidate", "too=1.34.0"], "no param `too`"),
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
        let shown = exits(4, without_engine(arguments).current_dir(env!("CARGO_TARGET_TMPDIR")));
        assert!(shown.contains("no container engine answers") && shown.contains("docker info"), "{shown}");
    }
}

#[test]
fn a_case_that_cannot_run_is_not_passed() {
    let shown = exits(4, without_engine(&["test", "--exact", "etcd-upgrade"]).current_dir(env!("CARGO_TARGET_TMPDIR")));
    assert!(shown.contains("0 passed; 0 failed; 1 ignored"), "{shown}");
}

#[test]
fn shards_part_the_cases_and_a_matrix_multiplies_them() {
    let cases = |more: &[&str]| -> Vec<String> {
        let shown = exits(0, without_engine(&["test", "--list"]).args(more));
        shown.lines().filter_map(|line| line.strip_suffix(": test")).map(String::from).collect()
    };
    let of_shard = |shard| cases(&["--include-ignored", "--shard", shard]);
    let (mut all, mut parts) = (cases(&["--include-ignored"]), ["1/3", "2/3", "3/3"].map(of_shard).concat());
    all.sort();
    parts.sort();
    assert!(all.len() > 20 && all == parts, "{all:?} {parts:?}");
    assert_eq!(
        cases(&["--scenarios", "rolling-upgrade", "--skip-tag", "nightly", "--matrix", "from:to=1.32:1.33,1.33:1.34"]),
        ["rolling-upgrade::from=1.32::to=1.33", "rolling-upgrade::from=1.33::to=1.34"]
    );
    assert!(cases(&["--matrix", "to=1.34", "--skip", "etcd-upgrade"]).contains(&"rolling-upgrade::to=1.34".into()));
}

#[test]
fn a_merge_names_the_shard_and_the_cases_that_are_missing() {
    let folder = tempfile::tempdir().unwrap();
    exits(4, without_engine(&["test", "etcd-upgrade", "--shard", "1/2", "--out", "one"]).current_dir(&folder));
    let shown = exits(0, without_engine(&["report", "one", "--out", "all"]).current_dir(&folder));
    assert!(shown.contains("shard 2/2") && shown.contains("0 runs passed, 0 failed, 2 missing"), "{shown}");
    assert!(fs::read_to_string(folder.path().join("all/junit.xml")).unwrap().contains(r#"errors="2""#));
    // An older test's folder does not hide the shards that are in it.
    exits(4, without_engine(&["test", "etcd-upgrade", "--out", "."]).current_dir(&folder));
    assert!(exits(0, without_engine(&["report", ".", "--out", "all"]).current_dir(&folder)).contains("shard 2/2"));
}

#[test]
fn init_writes_a_valid_scenario_and_overwrites_none() {
    let folder = tempfile::tempdir().unwrap();
    exits(0, without_engine(&["init"]).current_dir(&folder));
    exits(0, without_engine(&["validate", "my-upgrade.yaml"]).current_dir(&folder));
    let schema = fs::read_to_string(folder.path().join("rollproof.schema.json")).unwrap();
    assert_eq!(schema, exits(0, &mut without_engine(&["schema"])));
    fs::write(folder.path().join("mine.yaml"), "mine").unwrap();
    assert!(exits(2, without_engine(&["init", "mine"]).current_dir(&folder)).contains("is there already"));
    assert_eq!(fs::read_to_string(folder.path().join("mine.yaml")).unwrap(), "mine");
}

#[test]
fn completions_offer_the_commands_of_users_alone() {
    let script = exits(0, &mut without_engine(&["completions", "bash"]));
    assert!(script.contains("--pause-at") && !script.contains("with-clock"));
}

#[test]
fn json_is_all_that_standard_output_has() {
    let example = format!("{ROOT}/reports/example");
    for (arguments, field) in [
        (&["list"][..], "scenarios"),
        (&["list", "--versions"], "etcd"),
        (&["list", "--capabilities"], "drivers"),
        (&["validate", "rolling-upgrade"], "valid"),
        (&["validate", "no-such"], "errors"),
        (&["check", &example], "verdict"),
        (&["doctor"], "checks"),
    ] {
        let output = without_engine(arguments).args(["--format", "json"]).output().unwrap();
        let value: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
        assert!(value.get(field).is_some(), "{arguments:?}: {value}");
    }
}

#[test]
fn an_interrupt_cancels_keep_and_tears_an_external_cluster_down() {
    let folder = tempfile::tempdir().unwrap();
    let scenario = "{apiVersion: rollproof/v1, kind: Scenario, name: a, steps: [{observe: 1s}], invariants: [api-available], cluster:
  {driver: external, external: {setUp: [sh, -c, 'kill -TERM $$PPID; sleep 60'], tearDown: [touch, torn-down]}}}";
    fs::write(folder.path().join("a.yaml"), scenario).unwrap();
    exits(130, without_engine(&["run", "a.yaml", "--allow-commands", "--keep"]).current_dir(&folder));
    assert!(folder.path().join("torn-down").exists());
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
    let folders = ["docs", "docs/guides", "docs/reference"].map(|name| fs::read_dir(format!("{ROOT}/{name}")).unwrap());
    let pages = folders.into_iter().flatten().map(|entry| entry.unwrap().path());
    for page in pages.chain([Path::new(ROOT).join("README.md")]).filter(|page| page.extension() == Some("md".as_ref()))
    {
        for (number, after_fence) in fs::read_to_string(&page).unwrap().split("```yaml\n").enumerate().skip(1) {
            let name = format!("{}-{number}.yaml", page.file_stem().unwrap().display());
            fs::write(folder.path().join(name), as_scenario(after_fence.split("```").next().unwrap())).unwrap();
        }
    }
    exits(0, without_engine(&["validate", "."]).current_dir(&folder));
}
