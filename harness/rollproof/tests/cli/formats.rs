//! What users have stored must open in every later release. The files of `fixtures` never change.

use std::fs;

use serde_json::Value;
use tempfile::TempDir;

use crate::common::{exits, without_engine};

const FORMAT_1: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1");

/// A copy of the stored run, with `edit` applied to each file.
pub fn stored_run(edit: impl Fn(String) -> String) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for name in ["history.jsonl", "scenario.yaml"] {
        let text = fs::read_to_string(format!("{FORMAT_1}/run/{name}")).unwrap();
        fs::write(folder.path().join(name), edit(text)).unwrap();
    }
    folder
}

/// A later release may add fields, and word things anew.
#[track_caller]
fn assert_keeps(stored: &Value, now: &Value, place: &str) {
    match stored {
        Value::Object(fields) => {
            for (name, value) in fields {
                let kept = now.get(name).unwrap_or_else(|| panic!("{place}.{name} is gone"));
                if !["summary", "what"].contains(&name.as_str()) {
                    assert_keeps(value, kept, &format!("{place}.{name}"));
                }
            }
        }
        Value::Array(items) => {
            assert_eq!(Some(items.len()), now.as_array().map(Vec::len), "{place}");
            items
                .iter()
                .enumerate()
                .for_each(|(index, item)| assert_keeps(item, &now[index], &format!("{place}.{index}")));
        }
        _ => assert_eq!(stored, now, "{place}"),
    }
}

#[test]
fn a_scenario_of_format_1_is_valid() {
    exits(0, &mut without_engine(&["validate", &format!("{FORMAT_1}/rolling-upgrade.yaml")]));
}

#[test]
fn a_run_of_format_1_gives_its_result_again() {
    let run = stored_run(|text| text);
    exits(1, without_engine(&["check", "."]).current_dir(&run));
    exits(0, without_engine(&["report", "."]).current_dir(&run));
    let [stored, now] = [format!("{FORMAT_1}/run/result.json").into(), run.path().join("result.json")]
        .map(|path| serde_json::from_slice::<Value>(&fs::read(path).unwrap()).unwrap());
    assert_keeps(&stored, &now, "result");
}

#[test]
fn a_newer_format_is_named_as_such() {
    let run = stored_run(|text| {
        text.replace(r#""format":1"#, r#""format":3,"novel":1"#).replace("rollproof/v1", "rollproof/v2\nnovel: 1")
    });
    for arguments in [["check", "."], ["report", "."], ["replay", "."]] {
        let shown = exits(2, without_engine(&arguments).current_dir(&run));
        assert!(shown.contains("has format 3") && shown.contains("upgrade rollproof"), "{shown}");
    }
    let shown = exits(2, without_engine(&["validate", "scenario.yaml"]).current_dir(&run));
    assert!(shown.contains("rollproof/v2 is a newer format") && !shown.contains("unknown"), "{shown}");
}

#[test]
fn a_cut_history_is_inconclusive_unless_it_already_shows_a_violation() {
    for (mark, code) in [(r#""rollout-began""#, 3), (r#""rollout-ended""#, 1)] {
        let run = stored_run(|text| text.find(mark).map_or(text.clone(), |place| text[..place + 5].to_owned()));
        let shown = exits(code, without_engine(&["check", "."]).current_dir(&run));
        assert!(shown.contains("cut short") && !shown.contains("| held"), "{shown}");
    }
}
