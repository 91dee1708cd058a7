//! Releases that are looked up, emulated, or gone back from.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use serde_json::json;

use crate::common::{exits, rollproof};
use crate::helpers::*;
use crate::run::Run;

/// A mirror that has one file, and gives it once.
fn mirror(path: &'static str, text: &'static str) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        let (mut connection, _) = listener.accept().unwrap();
        let head: Vec<_> =
            BufReader::new(&connection).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let status = if head[0].split(' ').nth(1) == Some(path) { 200 } else { 404 };
        write!(connection, "HTTP/1.1 {status} -\r\nContent-Length: {}\r\n\r\n{text}", text.len())
    });
    url
}

#[test]
fn a_bare_minor_is_looked_up_once_and_a_replay_runs_the_same_patch() {
    let run = Run::of(&format!("cluster: {{driver: etcd, etcd: 3.5, members: 1}}\n{HARMLESS}"));
    let site = ("ROLLPROOF_ETCD_RELEASES", mirror("/stable-3.5.txt", "v3.5.16"));
    assert!(exits(0, run.command().envs([site.clone()])).contains("Ran etcd 3.5.16."));
    let (folder, again) = (run.folder.to_str().unwrap(), run.folder.with_file_name("again"));
    let replayed = exits(0, rollproof(&["replay", folder, "--out", again.to_str().unwrap()]).envs([site]));
    assert!(replayed.contains("Ran etcd 3.5.16.") && !replayed.contains("looked up"), "{replayed}");
}

#[test]
fn binaries_skip_a_minor_under_emulation_and_the_verdict_says_what_ran() {
    let emulating = |minor: &str| {
        let flags = ["kube-apiserver", "kube-controller-manager", "kube-scheduler"]
            .map(|it| format!("{it}: [--emulated-version={minor}]"));
        format!("upgrade: {{to: 1.34.3, flags: {{{}}}}}", flags.join(", "))
    };
    let run = scenario(
        "kubernetes: 1.32.3, controlPlanes: 1",
        &[&emulating("1.32"), &emulating("1.33")],
        "invariants: [upgrade-complete]",
    );
    let shown = exits(0, run.command().env("ROLLPROOF_ETCD_RELEASES", mirror("/", "")));
    assert_eq!(run.result()["versions"]["kubernetes"], json!(["1.32.3", "1.34.3 as 1.32", "1.34.3 as 1.33"]));
    let apiserver = run.events("health").into_iter().rfind(|health| health["slot"].to_string().contains("apiserver"));
    assert_eq!(apiserver.unwrap()["version"], "1.34.3 as 1.33");
    // Unless the cache has kubeadm's etcd.
    assert_eq!(
        shown.contains("etcd was 3.5.16 throughout"),
        run.result()["versions"]["etcd"] == json!(["3.5.16"]),
        "{shown}"
    );
}

#[test]
fn a_lone_member_that_does_not_start_is_rolled_back() {
    let upgrade = "upgrade: {to: 3.5.16, flags: {etcd: [--no-such-flag=1]}, onFailure: roll-back, timeout: 3s}";
    let run = scenario(
        "driver: etcd, etcd: 3.4.23, members: 1",
        &[upgrade],
        "invariants: [upgrade-complete, no-lost-writes]",
    );
    assert!(run.exits(1).contains("etcd-1: rolled-back"));
    assert_eq!(run.violated(), ["upgrade-complete"]);
}

#[test]
fn a_rollback_leaves_an_etcd_that_cannot_go_back_and_says_so() {
    let upgrade = "upgrade: {to: 1.34.3, etcd: 3.5.16, flags: {kube-apiserver: [--no-such-flag=1]}, onFailure: roll-back, timeout: 30s}";
    let cluster = "kubernetes: 1.33.4, etcd: 3.4.23, controlPlanes: 1";
    let run = scenario(cluster, &[upgrade], "invariants: [upgrade-complete, no-lost-writes]");
    let shown = run.exits(1);
    assert!(shown.contains("The rollback left etcd as it was") && shown.contains("cp-1: rolled-back"), "{shown}");
    assert_eq!(run.violated(), ["upgrade-complete"]);
}
