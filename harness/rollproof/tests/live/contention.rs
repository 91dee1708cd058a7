//! A run that does not have the host to itself.

use std::collections::BTreeSet;
use std::fs;
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::common::{exits, printed, rollproof};
use crate::processes::signal;
use crate::run::{Run, docker, leftovers};

/// Does `work` beside this many endless loops for each processor.
pub fn while_busy<T: Send>(loops: usize, work: impl FnOnce() -> T + Send) -> T {
    let is_over = AtomicBool::new(false);
    let result = std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().unwrap().get() * loops {
            scope.spawn(|| {
                while !is_over.load(Ordering::Relaxed) {
                    std::hint::spin_loop()
                }
            });
        }
        let result = scope.spawn(work).join();
        is_over.store(true, Ordering::Relaxed);
        result
    });
    result.unwrap()
}

#[test]
#[ignore = "nightly"]
fn four_runs_at_once_share_nothing_but_a_cold_cache() {
    // No other test uses these versions.
    let run = Run::of(
        "cluster: {driver: etcd, etcd: 3.4.13}\nsteps: [{upgrade: {to: 3.4.14}}]\ninvariants: [etcd-quorum, no-lost-writes]",
    );
    let volumes = docker(&["volume", "ls", "-q", "--filter=label=rollproof.cache", "--filter=name=etcd-3.4.1[34]"]);
    volumes.lines().for_each(|volume| drop(docker(&["volume", "rm", volume])));
    let folders = ["a", "b", "c", "d"].map(|name| run.folder.join(name));
    let children = folders.each_ref().map(|folder| {
        let mut command = rollproof(&["run", &run.arguments[1], "--out", folder.to_str().unwrap()]);
        command.env("ROLLPROOF_CACHE", run.folder.join("cache")).stdout(Stdio::piped()).stderr(Stdio::piped());
        command.spawn().unwrap()
    });
    let mut addresses = BTreeSet::new();
    for (folder, output) in folders.iter().zip(children.map(|child| child.wait_with_output().unwrap())) {
        assert!(output.status.success(), "{}", printed(&output));
        let history = fs::read_to_string(folder.join("history.jsonl")).unwrap();
        let records: Vec<Value> = history.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        assert_eq!(leftovers(records[0]["run"]["id"].as_str().unwrap()), "");
        addresses
            .extend(records.iter().filter_map(|record| Some(record["node-added"]["address"].as_str()?.to_owned())));
    }
    assert_eq!(addresses.len(), 12, "{addresses:?}");
}

#[test]
#[ignore = "nightly"]
fn a_run_waits_for_room_and_gets_it_when_the_other_ends() {
    let run =
        Run::of("cluster: {kubernetes: 1.33.4, controlPlanes: 1}\nsteps: [{observe: 5s}]\ninvariants: [etcd-quorum]");
    let first = Run::spawn_until(run.command().env("ROLLPROOF_RUNS_AT_ONCE", "1"), "starting the cluster");
    let folder = run.folder.with_file_name("second");
    let mut second = rollproof(&["run", &run.arguments[1], "--out", folder.to_str().unwrap()]);
    let shown = exits(0, second.env("ROLLPROOF_RUNS_AT_ONCE", "1"));
    assert!(shown.contains("there is room for 1 at once"), "{shown}");
    run.ends(first, 0);
}

#[test]
#[ignore = "nightly"]
fn a_harness_that_is_frozen_blames_the_host() {
    let run = Run::of(
        "cluster: {kubernetes: 1.33.4, controlPlanes: 1}\nsteps: [{observe: 2s}, {observe: 15s}]\ninvariants: [{api-available: {maxOutage: 2s, maxFailed: 0}}]",
    );
    let child = run.until_line("step 2");
    signal(&child, Signal::SIGSTOP);
    std::thread::sleep(Duration::from_secs(12));
    signal(&child, Signal::SIGCONT);
    let shown = run.ends(child, 3);
    assert!(run.result()["invariants"][0]["summary"].as_str().unwrap().contains("the host withheld"), "{shown}");
}

#[test]
#[ignore = "nightly"]
fn a_real_outage_on_a_busy_host_is_still_a_violation() {
    let run = Run::of(
        "cluster: {kubernetes: 1.33.4, controlPlanes: 1}\nsteps: [{upgrade: {to: 1.34.3}}]\ninvariants: [{api-available: {maxOutage: 5s, maxFailed: 0}}]",
    );
    let output = while_busy(2, || run.command().output().unwrap());
    assert_eq!(run.violated(), ["api-available"], "{}", printed(&output));
    assert!(run.events("pressure").iter().any(|sample| sample["others"].as_f64() > Some(0.5)));
}
