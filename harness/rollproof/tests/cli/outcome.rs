//! No command is green over a run that was not, or over output that was lost.

use std::fs::{self, File};
use std::path::Path;

use crate::common::{exits, without_engine};
use crate::formats::stored_run;

#[test]
fn output_that_cannot_be_written_exits_4_unless_a_violation_outranks_it() {
    let run = stored_run(|text| text);
    for (arguments, code) in [
        (&["schema"][..], 4),
        (&["--help"], 4),
        (&["completions", "bash"], 4),
        (&["list", "--format", "json"], 4),
        (&["validate", "rolling-upgrade"], 4),
        (&["test", "--list"], 4),
        (&["report", "."], 4),
        (&["check", "."], 1),
    ] {
        let full = File::options().write(true).open("/dev/full").unwrap();
        let shown = exits(code, without_engine(arguments).current_dir(&run).stdout(full));
        assert!(shown.contains("cannot write to standard output") && !shown.contains("panicked"), "{shown}");
    }
}

#[test]
fn a_reader_that_has_gone_is_no_failure() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    exits(0, without_engine(&["schema"]).stdout(writer));
}

fn result(folder: &Path) -> serde_json::Value {
    serde_json::from_slice(&fs::read(folder.join("result.json")).unwrap()).unwrap()
}

#[test]
fn a_violation_outranks_a_failed_tear_down() {
    let run = stored_run(|text| text.replace(r#""ended":"completed""#, r#""ended":{"failed":"cannot remove"}"#));
    exits(0, without_engine(&["report", "."]).current_dir(&run));
    let result = result(run.path());
    assert!(result["outcome"] == "violated" && result["ending"]["failed"] == "cannot remove", "{result}");
}

#[test]
fn a_run_that_never_came_up_opens_with_its_cause() {
    let folder = tempfile::tempdir().unwrap();
    let scenario = "{apiVersion: rollproof/v1, kind: Scenario, name: a, steps: [{observe: 1s}],
  invariants: [api-available], cluster: {driver: external, external: {kubeconfig: ./none, setUp: ['false']}}}";
    fs::write(folder.path().join("a.yaml"), scenario).unwrap();
    let shown = exits(4, without_engine(&["run", "a.yaml", "--allow-commands", "--out", "run"]).current_dir(&folder));
    let result = result(&folder.path().join("run"));
    assert_eq!(result["outcome"], "never-came-up");
    for shown in [shown, exits(3, without_engine(&["check", "run"]).current_dir(&folder))] {
        assert!(shown.trim_start().starts_with(result["cause"].as_str().unwrap()), "{shown}");
    }
}

#[test]
fn a_candidate_that_does_not_come_up_is_not_blamed_while_the_baseline_does_not_either() {
    let folder = tempfile::tempdir().unwrap();
    let scenario = "{apiVersion: rollproof/v1, kind: Scenario, name: a, params: {p: a}, steps: [{observe: 1s}],
  invariants: [api-available], cluster: {driver: external, external: {kubeconfig: ./none, setUp: ['false', $p]}}}";
    fs::write(folder.path().join("a.yaml"), scenario).unwrap();
    let gate = ["gate", "a.yaml", "--allow-commands", "--baseline", "p=a", "--candidate", "p=b"];
    assert!(exits(4, without_engine(&gate).current_dir(&folder)).contains("the baseline of a could not be run"));
}
