//! Layouts and upgrades beyond the built-in scenarios.

use std::collections::BTreeSet;

use crate::common::{exits, rollproof};
use crate::run::{Run, docker};

const ALL: &str = "invariants: [{api-available: {maxFailed: 0}}, leader-elected, no-429-storm, etcd-quorum, no-lost-writes, no-crash-loop, upgrade-complete]";

fn versions_of(run: &Run, component: &str) -> Vec<String> {
    let health = run.events("health").into_iter().filter(|health| health["slot"]["component"] == component);
    let mut versions: Vec<_> = health.filter_map(|health| health["version"].as_str().map(String::from)).collect();
    versions.dedup();
    versions
}

#[test]
fn a_violation_says_what_when_where_and_which_log() {
    let run = Run::of(
        "cluster: {kubernetes: 1.33.4, controlPlanes: 1}\nsteps: [{upgrade: {to: 1.34.3}}]\ninvariants: [{api-available: {maxOutage: 1s}}]",
    );
    let shown = run.exits(1);
    assert!(shown.contains("on balancer: ") && shown.contains("logs/balancer/haproxy.log"), "{shown}");
    assert!(run.log("balancer", "haproxy").contains("no server available"));

    let result = run.result();
    assert_eq!((&result["format"], &result["verdict"]), (&1.into(), &"violated".into()));
    assert!(["up", "steps", "down"].iter().all(|part| result["seconds"][part].is_f64()));

    let requests = run.events("request");
    let clients: BTreeSet<_> =
        requests.iter().map(|r| (r["to"].to_string(), r["connection"].to_string(), r["write"].is_null())).collect();
    assert_eq!(clients.len(), 8);
}

#[test]
fn a_rollout_that_stalls_is_violated_and_rolled_back() {
    // etcd 3.4 does not know the flag, so the member cannot come back as 3.4.
    let run = Run::of(
        "cluster: {driver: etcd, members: 1, etcd: 3.5.16, flags: {etcd: [--socket-reuse-port]}}
steps: [{observe: 1s}, {upgrade: {to: 3.4.23, ignoreSkew: true, timeout: 4s, onFailure: roll-back}}]
invariants: [upgrade-complete, no-crash-loop, no-lost-writes, {etcd-quorum: {within: 2s}}]",
    );
    run.exits(1);
    assert_eq!(run.violated(), ["upgrade-complete", "no-crash-loop", "etcd-quorum"]);
    assert_eq!(run.events("phase").last().unwrap()["phase"], "rolled-back");
    assert_eq!(run.events("etcd-status").last().unwrap()["answer"]["ok"]["version"], "3.5.16");
}

#[test]
fn a_local_build_works_wherever_a_version_does() {
    let copy = tempfile::tempdir().unwrap();
    {
        let run = Run::of("cluster: {driver: etcd, members: 1, etcd: 3.5.16}\ninvariants: [etcd-quorum]");
        exits(0, run.command().arg("--keep"));
        let container = format!("rollproof-{}-etcd-1", run.id());
        let binary = docker(&["exec", &container, "sh", "-c", "readlink /proc/$(pgrep -x etcd)/exe"]);
        docker(&["cp", &format!("{container}:{}", binary.trim()), copy.path().to_str().unwrap()]);
        exits(0, &mut rollproof(&["clean", &run.id()]));
    }
    let run = Run::of(&format!(
        "cluster: {{driver: etcd, members: 2, etcd: 3.4.23}}\nsteps: [{{upgrade: {{to: {}}}}}]\ninvariants: [upgrade-complete]",
        copy.path().display()
    ));
    run.exits(0);
    assert_eq!(versions_of(&run, "etcd"), ["3.5.16"]);
    for volume in docker(&["volume", "ls", "-q", "--filter=label=rollproof.cache", "--filter=name=local"]).lines() {
        if docker(&["volume", "inspect", volume]).contains(copy.path().to_str().unwrap()) {
            docker(&["volume", "rm", volume]);
        }
    }
}

#[test]
#[ignore = "nightly"]
fn a_chain_and_its_rollback_lose_no_request() {
    let run = Run::of(&format!(
        "cluster: {{kubernetes: 1.32.3}}\nsteps: [{{upgrade: {{to: 1.34.3}}}}, {{upgrade: {{to: 1.33.4}}}}]\n{ALL}"
    ));
    run.exits(0);
    assert_eq!(versions_of(&run, "kube-scheduler"), ["1.34.3", "1.33.4"]);
    assert_eq!(run.events("phase").iter().filter(|phase| phase["phase"] == "ready").count(), 9);
}

#[test]
#[ignore = "nightly"]
fn five_mixed_control_planes_on_all_members_upgrade_with_their_etcd() {
    let run = Run::of(
        "cluster:
  {kubernetes: 1.33.4, etcd: 3.4.23, controlPlanes: 5, etcdEndpoints: all, controllersVia: balancer,
   versions: {kube-scheduler: 1.33.2}, nodes: {cp-2: {versions: {kube-apiserver: 1.34.3}, flags: {kube-scheduler: {v: 1}}}}}
steps: [{upgrade: {to: 1.34.3, etcd: 3.5.16}}]
invariants: [{api-available: {maxOutage: 15s}}, leader-elected, etcd-quorum, no-lost-writes, no-crash-loop, upgrade-complete]",
    );
    run.exits(0);
    assert!(
        run.log("cp-2", "kube-scheduler").contains("FLAG: --v=\"1\"")
            && !run.log("cp-1", "kube-scheduler").contains("FLAG:")
    );
    assert!(
        run.log("cp-1", "kube-scheduler").contains("v1.33.2") && !run.log("cp-2", "kube-apiserver").contains("v1.33.4")
    );
}

#[test]
#[ignore = "nightly"]
fn every_version_in_the_catalogue_boots() {
    let listing = exits(0, &mut rollproof(&["list", "--versions"]));
    for (product, versions) in listing.lines().filter_map(|line| line.split_once(": ")) {
        for version in versions.split(", ") {
            // The same version again: a restart, after which each component must report that version.
            let (cluster, invariants) = match product {
                "Kubernetes" => (format!("kubernetes: {version}, controlPlanes: 1"), "no-lost-writes, no-crash-loop"),
                _ => (format!("driver: etcd, etcd: {version}"), "no-lost-writes, no-crash-loop, etcd-quorum"),
            };
            let steps = format!("[{{observe: 1s}}, {{upgrade: {{to: {version}, stopTimeout: 3s}}}}]");
            Run::of(&format!("cluster: {{{cluster}}}\nsteps: {steps}\ninvariants: [upgrade-complete, {invariants}]"))
                .exits(0);
            eprintln!("{product} {version} holds");
        }
    }
}
