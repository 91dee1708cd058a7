//! A scenario or a run's folder from somebody else.

use std::fs;
use std::os::unix::fs::symlink;

use crate::common::{exits, without_engine};
use crate::formats::stored_run;

const EXTERNAL: &str = "apiVersion: rollproof/v1
kind: Scenario
name: theirs
params: {p: a}
cluster: {driver: external, external: {kubeconfig: ./none, setUp: [touch, ran], upgrade: [touch, ran, $p]}}
steps: [{observe: 1s}]
invariants: [api-available]";

#[test]
fn no_command_runs_on_the_host_without_consent() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("s.yaml"), EXTERNAL).unwrap();
    let (ran, here) = (folder.path().join("ran"), |code, arguments: &[&str]| {
        exits(code, without_engine(arguments).current_dir(&folder))
    });
    for arguments in [
        &["run", "s.yaml"][..],
        &["test", "--scenarios", "s.yaml"],
        &["hunt", "s.yaml"],
        &["gate", "s.yaml", "--baseline", "p=a", "--candidate", "p=b"],
    ] {
        assert!(here(2, arguments).contains("--allow-commands"), "{arguments:?}");
    }
    here(0, &["validate", "s.yaml"]);
    assert!(!ran.exists());
    here(4, &["run", "s.yaml", "--allow-commands", "--out", "run"]);
    fs::remove_file(&ran).unwrap();
    assert!(here(2, &["replay", "run"]).contains("--allow-commands"));
    here(3, &["check", "run"]);
    here(0, &["report", "run"]);
    assert!(!ran.exists());
}

#[test]
fn no_name_leads_out_of_the_folder() {
    for (name, path) in [
        (r#""scenario":"rolling-upgrade""#, r#""scenario":"../out""#),
        (r#""variant":"single-node""#, r#""variant":"/out""#),
        (r#""node":"cp-1""#, r#""node":"../../out""#),
        (r#""component":"etcd""#, r#""component":"../../../out""#),
        ("name: rolling-upgrade", "name: ../out"),
    ] {
        let run = stored_run(|text| text.replace(name, path));
        for command in ["report", "replay"] {
            let shown = exits(2, without_engine(&[command, "."]).current_dir(&run));
            assert!(shown.contains("/out"), "{shown}");
        }
    }
}

#[test]
fn no_link_is_written_through_or_read_into_a_report() {
    let (run, outside) = (stored_run(|text| text), tempfile::NamedTempFile::new().unwrap());
    let private = "a private line\n".repeat(10_000);
    fs::write(&outside, &private).unwrap();
    fs::create_dir_all(run.path().join("logs/cp-1")).unwrap();
    for name in ["result.json", "junit.xml", "summary.md", "report.html", "logs/cp-1/kube-apiserver.log"] {
        symlink(&outside, run.path().join(name)).unwrap();
    }
    exits(0, without_engine(&["report", "."]).current_dir(&run));
    assert!(fs::read_to_string(&outside).unwrap() == private);
    assert!(!fs::read_to_string(run.path().join("report.html")).unwrap().contains("a private line"));

    let out = tempfile::tempdir().unwrap();
    symlink(out.path().join("elsewhere"), out.path().join("logs")).unwrap();
    assert!(
        exits(2, without_engine(&["run", "etcd-upgrade", "--out", "."]).current_dir(&out)).contains("not from a run")
    );
}
