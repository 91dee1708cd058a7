//! Clocks and certificates.

use std::time::{Instant, SystemTime};

use crate::helpers::*;

/// A step that succeeds if the date of `node`'s etcd is ahead of the container's by an amount that passes `test`.
fn ahead(node: &str, test: &str) -> String {
    let date = format!("{CURL} -o /dev/null -w '%header{{date}}' https://localhost:2379/version");
    soon(node, &format!("said=$({date}) && s=$(( $(date -d \"$said\" +%s) - $(date +%s) )) && [ $(( {test} )) = 1 ]"))
}

#[test]
fn a_clock_stays_moved_across_restarts_and_moves_no_other() {
    let (wall, monotonic) = (SystemTime::now(), Instant::now());
    let (a_day, level) = ("s > 86397 && s < 86402", "s > -3 && s < 2");
    run_steps(
        "driver: etcd, etcd: 3.4.23",
        &[
            "clock: {node: etcd-1, by: 1d}",
            &ahead("etcd-1", a_day),
            &ahead("etcd-2", level),
            "kill: etcd-1",
            &ahead("etcd-1", a_day),
            "reboot: etcd-1",
            &ahead("etcd-1", a_day),
            "upgrade: {to: 3.5.16}",
            &ahead("etcd-1", a_day),
            &ahead("etcd-2", level),
            "clock: {node: etcd-2, by: -10m}",
            "clock: {node: etcd-3, drift: 1m}",
            &ahead("etcd-2", "s > -603 && s < -598"),
            &ahead("etcd-3", "s > 60 && s < 600"),
            &ahead("etcd-3", "s > 200"),
            "heal",
            &ahead("etcd-1", level),
            &ahead("etcd-3", level),
        ],
    );
    assert!(wall.elapsed().unwrap().abs_diff(monotonic.elapsed()).as_secs() < 2);
}

#[test]
#[ignore = "nightly"]
fn a_year_expires_the_certificates_and_renewal_mends_them() {
    let run = scenario(
        "kubernetes: 1.34.3, controlPlanes: 1, workers: 1, certificates: {selfSigned: [kube-scheduler, kubelet]}",
        &[
            "{clock: 366d, id: aged}",
            "wait: {fired: aged}",
            "{observe: 5s, id: old}",
            "{renew-certificates: {waitForProbes: true}, id: renewal}",
        ],
        "invariants:
  - certs-valid: {name: old, window: {during: old}}
  - certs-valid: {name: renewed, window: {after: renewal}}
  - nodes-ready: {window: {after: renewal}}
  - api-available: {window: {after: renewal}}
  - upgrade-complete",
    );
    let shown = run.exits(1);
    assert_eq!(run.violated(), ["old"]);
    assert!(!shown.contains("inconclusive"), "{shown}");
    let found = run.result()["invariants"][0]["violations"].to_string();
    for name in ["peer.crt", "kubelet.conf", "scheduler.conf", "apiserver-etcd-client.crt", "the serving certificate"] {
        assert!(found.contains(&format!("{name} expired 1.0d ago")), "{name}: {found}");
    }
}

#[test]
fn a_connection_is_dropped_on_its_bytes_and_no_other() {
    let fetch = |path, code| now("etcd-1", &format!("curl -sm 1 etcd-2:8080/{path}; [ $? = {code} ]"));
    run_steps(
        "driver: etcd, members: 2",
        &[
            &now("etcd-2", "busybox httpd -p 8080 -h /tmp"),
            "drop-on: {node: etcd-2, ports: 8080, text: GET /needle}",
            &fetch("hay", 0),
            &fetch("needle", 28),
            &fetch("hay", 0),
            "heal",
            &fetch("needle", 0),
        ],
    );
}
