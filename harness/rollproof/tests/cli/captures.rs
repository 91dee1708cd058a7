//! Captures that are stored, handed on, or damaged. `fixtures/capture-1` never changes.

use std::fs;
use std::path::Path;

use tempfile::TempDir;

use crate::common::{exits, without_engine};

const CAPTURE_1: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/capture-1");
const PODS: &str = "objects/pods.jsonl";
const INDEX: &str = "capture.json";

/// A copy of the stored capture. `edit` gets each file's name and text, and returns its new text unless it is to go.
fn capture(edit: impl Fn(&str, String) -> Option<String>) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("objects")).unwrap();
    let objects = fs::read_dir(Path::new(CAPTURE_1).join("objects")).unwrap();
    for name in objects.map(|file| format!("objects/{}", file.unwrap().file_name().display())).chain([INDEX.into()]) {
        let text = edit(&name, fs::read_to_string(Path::new(CAPTURE_1).join(&name)).unwrap());
        text.into_iter().for_each(|text| fs::write(folder.path().join(&name), text).unwrap());
    }
    folder
}

fn with(file: &str, edit: impl Fn(String) -> Option<String>) -> TempDir {
    capture(|name, text| if name == file { edit(text) } else { Some(text) })
}

#[track_caller]
fn rehearse(code: i32, capture: &TempDir, arguments: &[&str]) -> String {
    exits(code, without_engine(&["rehearse", "."]).args(arguments).current_dir(capture))
}

#[test]
fn a_capture_of_format_1_opens_however_it_was_saved() {
    for folder in
        [capture(|_, text| Some(text)), capture(|_, text| Some(format!("\u{feff}{}\r\n", text.replace('\n', "\r\n"))))]
    {
        // It gets as far as the engine.
        assert!(rehearse(4, &folder, &["--to", "1.34.3"]).contains("no-engine.sock"));
        let scenario = "{apiVersion: rollproof/v1, kind: Scenario, name: a, cluster: {capture: ./}, steps: [{upgrade: {to: 1.34.3}}]}";
        fs::write(folder.path().join("a.yaml"), scenario).unwrap();
        exits(0, without_engine(&["validate", "a.yaml"]).current_dir(&folder));
        fs::write(folder.path().join("a.yaml"), scenario.replace("./", "./, workers: 1")).unwrap();
        assert!(
            exits(2, without_engine(&["validate", "a.yaml"]).current_dir(&folder)).contains("simulated nodes only")
        );
    }
}

#[test]
fn a_capture_that_is_not_whole_is_refused_before_anything_starts() {
    let half = |text: String| Some(text[..text.len() / 2].to_owned());
    for (folder, expected) in [
        (with(INDEX, |_| None), "this capture was cut short"),
        (with(INDEX, half), "capture.json is damaged, or cut short"),
        (with(INDEX, |_| Some(r#"{"format": 2}"#.into())), "upgrade rollproof"),
        (with(INDEX, |text| Some(text.replacen("\"objects\": ", "\"objects\": 33000", 1))), "over 150000 objects"),
        (with(INDEX, |text| Some(text.replace("\"pods\"", "\"../../pods\""))), "is no resource"),
        (with(PODS, |_| None), "it is not whole"),
        (with(PODS, half), "objects/pods.jsonl is damaged, or cut short"),
        (with(PODS, |text| text.lines().next().map(Into::into)), "objects/pods.jsonl has 1 objects of "),
        (tempfile::tempdir().unwrap(), "it is not a capture"),
    ] {
        let shown = rehearse(2, &folder, &["--to", "1.34.3"]);
        assert!(shown.contains(expected), "{shown}");
    }
}

#[test]
fn bad_arguments_are_refused_and_an_earlier_capture_is_not_overwritten() {
    let folder = capture(|_, text| Some(text));
    for (arguments, expected) in [
        (&["--to", "1.3"][..], "cannot run Kubernetes 1.3"),
        (&["--to", "1.34.3", "--control-planes", "2"], "use 1, 3 or 5"),
        (&["--to", "1.34.3", "--kubeconfig", "a"], "cannot be used with"),
        (&["--to", "1.34.3", "--keep-text"], "cannot be used with"),
    ] {
        let shown = rehearse(2, &folder, arguments);
        assert!(shown.contains(expected), "{shown}");
    }
    let config = "{current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: 'https://127.0.0.1:1'}}]}";
    fs::write(folder.path().join("config"), config).unwrap();
    let shown = exits(2, without_engine(&["capture", "--kubeconfig", "config", "--out", "."]).current_dir(&folder));
    assert!(shown.contains("already has `capture.json`") && folder.path().join(PODS).exists(), "{shown}");
}
