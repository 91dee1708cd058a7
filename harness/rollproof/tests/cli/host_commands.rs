//! A command of the host is never ended unasked, and may clean up when it is. `setUp` runs as `upgrade` does.

use std::fs;
use std::process::{Child, Command, Stdio};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use nix::sys::signal::Signal;
use tempfile::TempDir;

use crate::common::{exits, printed};
use crate::processes::{files_under, signal, wait_for};

/// Its roll-back takes a while.
const SCRIPT: &str = "trap 'sleep 4; touch rolled-back; exit 1' TERM
touch began
timeout 60 sh -c 'until [ -e go ]; do echo working; sleep 0.1; done' && touch done";

fn folder_with(script: &str, more: &str) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let scenario = format!(
        "{{apiVersion: rollproof/v1, kind: Scenario, name: a, steps: [{{observe: 1s}}], invariants: [api-available],
  cluster: {{driver: external, external: {{kubeconfig: ./config, setUp: [sh, script], {more}}}}}}}"
    );
    fs::write(folder.path().join("a.yaml"), scenario).unwrap();
    fs::write(folder.path().join("script"), script).unwrap();
    folder
}

/// `wrapper` is a program that runs its arguments.
fn command(folder: &TempDir, wrapper: &str) -> Command {
    let mut command = Command::new(wrapper);
    command
        .args([env!("CARGO_BIN_EXE_rollproof"), "run", "a.yaml", "--allow-commands", "--out", "o"])
        .current_dir(folder);
    command
}

fn begun(command: &mut Command, folder: &TempDir) -> Child {
    let log = fs::File::create(folder.path().join("log")).unwrap();
    let child = command.stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap();
    wait_for(&folder.path().join("began"));
    child
}

#[test]
fn nothing_that_goes_wrong_with_rollproof_ends_it() {
    for (wrapper, sent, limit, code) in [
        ("nohup", Some(Signal::SIGHUP), "", Some(4)),
        ("env", Some(Signal::SIGHUP), "", Some(130)),
        ("env", Some(Signal::SIGKILL), "", None),
        ("env", None, "1", Some(4)),
    ] {
        for more in ["", "keepOutput: true"] {
            let folder = folder_with(SCRIPT, more);
            let mut child = begun(command(&folder, wrapper).env("ROLLPROOF_MAX_RUN_MIB", limit), &folder);
            match sent {
                Some(sent) => signal(&child, sent),
                None => {
                    fs::create_dir_all(folder.path().join("o/logs")).unwrap();
                    fs::write(folder.path().join("o/logs/large"), vec![0; 1 << 20]).unwrap();
                }
            }
            // Long enough for rollproof to notice, and for the script to print again.
            std::thread::sleep(std::time::Duration::from_secs(1));
            fs::write(folder.path().join("go"), "").unwrap();
            assert_eq!(child.wait().unwrap().code(), code, "{wrapper} {sent:?} {more}");
            assert!(code.is_none() || folder.path().join("done").exists(), "{wrapper} {sent:?} {more}");
            wait_for(&folder.path().join("done"));
        }
    }
}

#[test]
fn when_asked_it_may_clean_up() {
    for (more, code) in [("", 130), ("timeout: 1s", 4)] {
        let folder = folder_with(SCRIPT, more);
        let mut child = begun(&mut command(&folder, "env"), &folder);
        if more.is_empty() {
            signal(&child, Signal::SIGTERM);
        }
        assert_eq!(child.wait().unwrap().code(), Some(code));
        assert!(folder.path().join("rolled-back").exists() && !folder.path().join("done").exists(), "{more}");
    }
}

#[test]
fn it_can_prompt_on_the_terminal() {
    let folder = folder_with("read -r answer </dev/tty; echo \"$answer\" >answer", "timeout: 20s");
    fs::write(folder.path().join("typed"), "yes\n").unwrap();
    let line = format!("'{}' run a.yaml --allow-commands", env!("CARGO_BIN_EXE_rollproof"));
    let mut script = Command::new("script");
    script.args(["-qec", &line, "/dev/null"]).stdin(fs::File::open(folder.path().join("typed")).unwrap());
    let output = script.current_dir(&folder).output().unwrap();
    assert_eq!(fs::read_to_string(folder.path().join("answer")).unwrap_or_default(), "yes\n", "{}", printed(&output));
}

#[test]
fn its_output_is_kept_only_when_asked_and_then_has_no_secret() {
    let variables = [
        ("AWS_SECRET_ACCESS_KEY", "/CANARY1K7MDENG"),
        ("DB_PASSWORD", "CANARY2abc"),
        ("DB_PASS", "it's CANARY3"),
        ("ANY_NAME_AT_ALL", "CANARY4-with-any-name"),
    ];
    let script = format!(
        r#"set -x
for name in {}; do eval ": \"\$$name\""; printenv $name | base64; done
masked=$(echo CANARY5-computed); echo "::add-mask::$masked"
echo '{{"client_secret": "CANARY6abcdef"}}'
printf 'Using certificate key:\n%s\n' {key}
cat config; echo readable; false"#,
        variables.map(|(name, _)| name).join(" "),
        key = "ca".repeat(32),
    );
    for (more, is_kept) in [("", false), ("keepOutput: true", true)] {
        let folder = folder_with(&script, &format!("context: other, {more}"));
        fs::write(folder.path().join("config"), "users: [{name: u, user: {token: CANARY7abcdef}}]").unwrap();
        assert!(exits(4, command(&folder, "env").envs(variables)).contains("CANARY4"), "the terminal has it all");
        let all: String =
            files_under(&folder.path().join("o")).iter().map(|file| fs::read_to_string(file).unwrap()).collect();
        let encoded = variables.map(|(_, value)| BASE64_STANDARD.encode(value)[..12].to_owned());
        let leaked = all.lines().find(|line| {
            ["CANARY", "cacaca"].into_iter().chain(encoded.iter().map(String::as_str)).any(|it| line.contains(it))
        });
        assert_eq!((leaked, all.contains("readable")), (None, is_kept));
    }
}

#[test]
fn a_variable_that_leads_to_another_server_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let config = "{current-context: a, clusters: [{name: a, cluster: {server: 'https://127.0.0.1:1'}}],
  contexts: [{name: a, context: {cluster: a}}]}";
    fs::write(folder.path().join("config"), config).unwrap();
    let mut watch = crate::common::without_engine(&["watch", "--kubeconfig", "config", "--", "true"]);
    watch.current_dir(&folder).env("HELM_KUBEAPISERVER", "https://127.0.0.1:1/").env("KUBE_HOST", "127.0.0.1:2");
    assert!(exits(2, &mut watch).contains("KUBE_HOST would lead the command to another server"));
}
