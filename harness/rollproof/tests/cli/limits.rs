//! Past each limit of docs/reference/safety.md comes a refusal that names it.

use std::fs;
use std::process::Command;

use crate::common::exits;

const HEAD: &str = "apiVersion: rollproof/v1\nkind: Scenario\nname: large\n";
const CLUSTER: &str = "cluster: {kubernetes: 1.33.4}\n";
const INVARIANTS: &str = "invariants: [etcd-quorum]\n";

/// With 1 GiB of address space and 20 s of processor time, which the kernel enforces.
fn confined(arguments: &[&str]) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", "ulimit -v 1048576; ulimit -t 20; exec \"$@\"", "sh", env!("CARGO_BIN_EXE_rollproof")]);
    command.args(arguments);
    command
}

#[test]
fn a_scenario_past_a_limit_is_refused() {
    let tenfold = |level: usize, earlier: String| format!("  p{level}: &a{level} [{}]\n", vec![earlier; 10].join(", "));
    let aliases: String = (1..20).map(|level| tenfold(level, format!("*a{}", level - 1))).collect();
    let usual = |more: String| format!("{CLUSTER}{INVARIANTS}{more}");
    let cluster = |fields| format!("cluster: {{{fields}}}\n{INVARIANTS}");
    let folder = tempfile::tempdir().unwrap();
    for (body, expected) in [
        (usual(format!("description: {}", "a".repeat(4 << 20))), "at most 4 MiB"),
        (usual(format!("steps: {}", "[".repeat(200))), "nested more than 64 levels"),
        (usual(format!("steps:\n{}a", "- ".repeat(500_000))), "nested more than 64 levels"),
        (usual(format!("params:\n  p0: &a0 text\n{aliases}")), "more than 32 MiB"),
        (
            usual(format!(
                "params: {{p: {}}}\nsteps: [{{command: {{node: cp-1, run: '{}'}}}}]",
                "a".repeat(1 << 20),
                "$p".repeat(2000)
            )),
            "expands too far",
        ),
        (cluster("kubernetes: 1.33.4, controlPlanes: 7"), "1, 3 or 5"),
        (cluster("kubernetes: 1.33.4, workers: 11"), "10"),
        (cluster("driver: etcd, members: 6"), "1 to 5"),
        (usual("load: [{controllers: 1001}]".into()), "1 to 1000"),
        (usual("load: [{controllers: {count: 600, reconcileEvery: 100ms}}]".into()), "within 5000"),
        (format!("{CLUSTER}invariants: [{{command: {{node: cp-1, run: 'true', every: 1ms}}}}]"), "at least 10ms"),
        (usual("steps: [{request: {path: /version, times: 100001}}]".into()), "100000"),
        (usual("steps: [{request: {path: /version, times: 2000, atOnce: 1001}}]".into()), "1000"),
        (usual("steps: [{repeat: {times: 10001, steps: [{observe: 1s}]}}]".into()), "10000"),
    ] {
        fs::write(folder.path().join("s.yaml"), format!("{HEAD}{body}")).unwrap();
        let shown = exits(2, confined(&["validate", "s.yaml"]).current_dir(&folder));
        // The message quotes the scenario's line, which may have the number too.
        let said: Vec<_> = shown.lines().filter(|line| !line.contains(" | ")).collect();
        assert!(shown.len() < 2000 && said.concat().contains(expected), "{expected}: {shown:.2000}");
    }
}

#[test]
fn a_file_with_no_end_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["s.yaml", "history.jsonl"] {
        fs::File::create(folder.path().join(name)).unwrap().set_len(8 << 30).unwrap();
    }
    assert!(exits(2, confined(&["validate", "s.yaml"]).current_dir(&folder)).contains("at most 4 MiB"));
    assert!(exits(2, confined(&["check", "."]).current_dir(&folder)).contains("longer than 64 MiB"));
}

#[test]
fn many_variants_and_many_seeds_fit() {
    let folder = tempfile::tempdir().unwrap();
    let variants: String = (0..2000).map(|number| format!("  v{number}: {{params: {{p: {number}s}}}}\n")).collect();
    let text = format!("{HEAD}{CLUSTER}{INVARIANTS}params: {{p: 1s}}\nsteps: [{{observe: $p}}]\nvariants:\n{variants}");
    fs::write(folder.path().join("s.yaml"), text).unwrap();
    assert!(exits(0, confined(&["validate", "s.yaml"]).current_dir(&folder)).contains("2000 variants"));
    exits(
        4,
        confined(&["hunt", "s.yaml", "--runs", "10000"]).env("DOCKER_HOST", "unix:///dev/null").current_dir(&folder),
    );
}
