//! `explore`, on etcd clusters.

use std::fs;

use serde_json::{Value, json};

use crate::campaigns::{answer, beside};
use crate::common::exits;
use crate::run::Run;

/// A triggered step keeps faults out of the plans, so these are quick.
fn around(etcd: &str) -> Run {
    Run::of(&format!(
        "params: {{etcd: {etcd}}}
cluster: {{driver: etcd, etcd: $etcd, members: 1}}
faults: [{{after: 100ms, do: {{etcd-put: k}}}}]"
    ))
}

#[test]
fn a_bug_is_found_confirmed_and_written_out_and_is_gone_with_the_release_that_mends_it() {
    let run = around("3.4.23");
    let search = "explore test.yaml --time 5m --seed 1 --minimize-runs 1 --out found";
    let found = answer(1, &run, &format!("{search} --runs 2"));
    let is_confirmed = |find: &&Value| find["invariant"] == "etcd-watch-complete" && find["state"] != "unconfirmed";
    let folder = found["finds"].as_array().unwrap().iter().find(is_confirmed).unwrap()["folder"].as_str().unwrap();
    let report = fs::read_to_string(run.folder.with_file_name(folder).join("report.md")).unwrap();
    assert!(report.contains("etcd-watch") && report.contains("Ran etcd 3.4.23"), "{report}");
    exits(0, &mut beside(&run, &format!("validate {folder}/scenario.yaml")));

    let next_night = answer(0, &run, &format!("{search} --runs 1 --resume --set etcd=3.5.16"));
    assert_eq!((&next_night["finds"], &next_night["runs"]["held"]), (&json!([]), &json!(1)));
    assert!(next_night["corpus"].as_u64() >= found["corpus"].as_u64() && next_night["runs"]["trials"] != 0);
}
