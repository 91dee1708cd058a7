//! However a run ends, it says why and leaves nothing behind.

use std::process::Command;

use nix::sys::signal::Signal;

use crate::common::{exits, rollproof, without_engine};
use crate::processes::signal;
use crate::run::{Run, docker};

pub const LONG_ETCD: &str = "cluster: {driver: etcd}\nsteps: [{observe: 2m}]\ninvariants: [etcd-quorum]";

#[test]
fn a_signal_at_any_stage_cleans_up_and_keeps_the_history() {
    for (stage, how) in
        [(", seed ", Signal::SIGINT), ("starting the cluster", Signal::SIGTERM), ("step 1", Signal::SIGINT)]
    {
        let run = Run::of(LONG_ETCD);
        let child = run.until_line(stage);
        signal(&child, how);
        run.ends(child, 130);
        assert_eq!(run.events("ended"), ["interrupted"]);
        exits(3, &mut without_engine(&["check", run.folder.to_str().unwrap()]));
    }
}

#[test]
fn clean_spares_a_live_run_and_removes_a_killed_one() {
    let run = Run::of(LONG_ETCD);
    let mut child = run.until_line("step 1");
    assert!(exits(0, &mut rollproof(&["doctor"])).contains("engine"));
    // Not `clean` itself, which would also remove the clusters that a developer has kept.
    let listing = exits(0, &mut rollproof(&["clean", "--dry-run"]));
    assert!(listing.contains(&format!("left {}", run.id())), "{listing}");
    child.kill().unwrap();
    child.wait().unwrap();
    assert!(exits(0, &mut rollproof(&["clean", "--dry-run"])).contains(&format!("would remove {}", run.id())));
    assert_ne!(run.leftovers(), "");
    exits(0, &mut rollproof(&["clean", &run.id()]));
    assert_eq!(run.leftovers(), "");
    assert!(exits(3, &mut without_engine(&["check", run.folder.to_str().unwrap()])).contains("cut short"));
}

#[test]
fn a_container_that_somebody_removes_is_no_verdict_on_the_cluster() {
    let run = Run::of(LONG_ETCD);
    let child = run.until_line("step 1");
    docker(&["kill", &format!("rollproof-{}-etcd-2", run.id())]);
    assert!(run.ends(child, 4).contains("the container of etcd-2 ended"));
}

#[test]
fn a_failed_start_shows_the_log_line_that_matters() {
    let run = Run::of(
        "cluster: {kubernetes: 1.33.4, controlPlanes: 1, flags: {kube-apiserver: [--no-such-flag]}}\ninvariants: [api-available]",
    );
    let shown = run.exits(4);
    assert!(
        shown.contains("kube-apiserver on cp-1 keeps exiting") && shown.contains("unknown flag: --no-such-flag"),
        "{shown}"
    );
}

#[test]
fn a_failed_download_names_its_source() {
    let run = Run::of("cluster: {driver: etcd, etcd: 3.5.99}\ninvariants: [etcd-quorum]");
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let shown = exits(4, run.command().env("ROLLPROOF_ETCD_RELEASES", format!("http://{closed}")));
    assert!(shown.contains("3.5.99") && shown.contains(&closed.to_string()), "{shown}");
    assert_eq!(run.leftovers(), "");
}

#[test]
fn k3s_without_its_image_says_what_is_missing() {
    let run = Run::of(
        "cluster: {driver: k3s, kubernetes: 1.33.4, images: {1.33.4: 'localhost:1/none:1'}}\ninvariants: [etcd-quorum]",
    );
    assert!(run.exits(4).contains("the engine has no image localhost:1/none:1"));
}

#[test]
fn a_kept_cluster_answers_the_printed_kubectl_line_and_is_spared_by_clean() {
    let run = Run::of("cluster: {kubernetes: 1.34.3, controlPlanes: 1}\ninvariants: [api-available]");
    let shown = exits(0, run.command().arg("--keep"));
    let line = shown.lines().find(|line| line.contains("--kubeconfig")).unwrap();
    let answer = Command::new("sh").args(["-c", line]).output().unwrap();
    let [plain, with_kept] = [&[][..], &["--kept"]].map(|more| exits(0, rollproof(&["clean", "--dry-run"]).args(more)));
    let mistyped = rollproof(&["clean", &run.id()[1..]]).output().unwrap();
    exits(0, &mut rollproof(&["clean", &run.id()]));
    assert!(plain.contains(&format!("left {}: it was kept", run.id())), "{plain}");
    assert!(with_kept.contains(&format!("would remove {}", run.id())), "{with_kept}");
    assert_eq!(mistyped.status.code(), Some(2));
    assert!(crate::common::printed(&answer).contains("kube-controller-manager"), "{answer:?}");
    assert_eq!(run.leftovers(), "");
}
