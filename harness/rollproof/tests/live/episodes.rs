//! Several seeds on one cluster.

use std::fs;

use serde_json::{Value, json};

use crate::campaigns::{answer, beside};
use crate::common::exits;
use crate::run::Run;

fn read(run: &Run, file: &str) -> String {
    fs::read_to_string(run.folder.with_file_name(file)).unwrap()
}

fn cluster_of(run: &Run, folder: &str) -> Value {
    let history = read(run, &format!("{folder}/history.jsonl"));
    serde_json::from_str::<Value>(history.lines().next().unwrap()).unwrap()["run"]["id"].clone()
}

#[test]
fn seeds_share_a_cluster_and_what_fails_only_there_is_neither_red_nor_green() {
    // A member says that once at each restart, so each episode must be judged by itself.
    let run = Run::of(
        "cluster: {driver: etcd, members: 1}
steps: [{kill: etcd-1}, {wait: ready}]
invariants: [no-lost-writes, {no-crash-loop: {maxExits: 0}}, {log: {matches: restarting local member, max: 1}}]",
    );
    let hunt = answer(0, &run, "hunt test.yaml --runs 2 --episodes 2 -j 1 --seed 1 --out hunt");
    assert_eq!(hunt["passingSeeds"], json!([1, 2]));
    assert_eq!(cluster_of(&run, "hunt/seed-1"), cluster_of(&run, "hunt/seed-2"));
    let shown = exits(0, &mut beside(&run, "check hunt/seed-2"));
    assert!(shown.contains("episode 2 of 2"), "{shown}");

    // The file outlasts an episode, so only the second finds it.
    let leftover = run.beside(
        "cluster: {driver: etcd, members: 1}
steps: [{wait: {command: {node: etcd-1, run: 'echo >>/tmp/episodes'}}}, {observe: 2s}]
invariants: [{command: {node: etcd-1, run: '[ $(cat /tmp/episodes | wc -l) -lt 2 ]'}}]",
    );
    let hunt = answer(3, &leftover, "hunt test.yaml --runs 2 --episodes 2 -j 1 --seed 1 --out hunt");
    assert_eq!((&hunt["passingSeeds"], &hunt["undecidedSeeds"]), (&json!([1]), &json!([2])));
    assert!(read(&leftover, "hunt/seed-2/earlier-1/result.json").contains(r#""outcome": "violated""#));
    assert_ne!(cluster_of(&leftover, "hunt/seed-1"), cluster_of(&leftover, "hunt/seed-2"));
}

#[test]
#[ignore = "nightly"]
fn a_gate_shares_a_cluster_only_for_as_long_as_it_holds() {
    let run = Run::of(
        "params: {victims: etcd-1}
cluster: {driver: etcd}
steps: [{kill: {node: $victims, for: 8s}}, {wait: ready}]
invariants: [{etcd-quorum: {within: 4s}}]",
    );
    let sides = "--baseline victims=etcd-1 --candidate victims=members";
    answer(1, &run, &format!("gate test.yaml {sides} --episodes 3 -j 3 --seed 1 --out gate"));
    assert_eq!(cluster_of(&run, "gate/test/baseline-1"), cluster_of(&run, "gate/test/baseline-3"));
    assert_ne!(cluster_of(&run, "gate/test/candidate-1"), cluster_of(&run, "gate/test/candidate-2"));
}
