//! Engines and hosts that differ from a local Docker that has everything.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::process::Command;
use std::sync::mpsc;
use std::thread;

use serde_json::Value;

use crate::common::{exits, rollproof};
use crate::helpers::*;
use crate::run::{Run, docker};

fn engine() -> String {
    docker(&["context", "inspect", "--format", "{{.Endpoints.docker.Host}}"]).trim().to_owned()
}

/// The real engine, which now says that its machine has cgroup v2.
fn on_cgroup_v2(socket: &Path) -> String {
    let (listener, engine) = (UnixListener::bind(socket).unwrap(), engine());
    let pass_on = |mut from: UnixStream, mut to: UnixStream| {
        thread::spawn(move || {
            let (v1, mut buffer) = (br#""CgroupVersion":"1"#, [0; 1 << 16]);
            while let Ok(length @ 1..) = from.read(&mut buffer) {
                if let Some(at) = buffer[..length].windows(v1.len()).position(|bytes| bytes == v1) {
                    buffer[at + v1.len() - 1] = b'2';
                }
                let _ = to.write_all(&buffer[..length]);
            }
            to.shutdown(Shutdown::Write)
        })
    };
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let server = UnixStream::connect(engine.trim_start_matches("unix://")).unwrap();
            pass_on(client.try_clone().unwrap(), server.try_clone().unwrap());
            pass_on(server, client);
        }
    });
    format!("unix://{}", socket.display())
}

#[test]
fn a_scenario_that_the_host_cannot_run_is_named_by_doctor_skipped_by_test_and_refused_by_run() {
    let old = "apiVersion: rollproof/v1\nkind: Scenario\nname: old\ncluster: {kubernetes: 1.18.8, workers: 1}\nsteps: [{observe: 1s}]";
    let run = scenario(ONE, &["observe: 0s"], HARMLESS).with_file("old.yaml", old);
    let (sockets, folder) = (tempfile::tempdir().unwrap(), run.folder.with_file_name(""));
    let host = on_cgroup_v2(&sockets.path().join("engine"));
    let exits =
        |code, arguments: &[&str]| exits(code, rollproof(arguments).env("DOCKER_HOST", &host).current_dir(&folder));

    let told = exits(0, &["doctor", "--scenarios", ".", "--format", "json"]);
    let told: Value = serde_json::from_str(told.lines().find(|line| line.starts_with('{')).unwrap()).unwrap();
    let check = |name: &str| told["checks"].as_array().unwrap().iter().find(|check| check["name"] == name).unwrap();
    assert!(check("network")["ok"] == true && check("packet filter")["ok"] == true, "{told}");
    assert_eq!(check("old releases")["affects"], serde_json::json!(["old"]));

    let both = exits(0, &["test", "--scenarios", "old.yaml", "--scenarios", "test.yaml", "--out", "both"]);
    assert!(both.contains("1 passed; 0 failed; 1 ignored") && both.contains("does not start on cgroup v2"), "{both}");
    assert!(exits(4, &["test", "--scenarios", "old.yaml", "--out", "alone"]).contains("no case could be run"));
    assert!(exits(4, &["run", "old.yaml", "--out", "refused"]).contains("this host cannot run the scenario"));
}

#[test]
fn the_current_context_names_the_engine_and_the_relay_can_be_forced() {
    let has_route_and_files = now("etcd-1", "ip route | grep -q ^default && [ $(ulimit -n) -gt 1024 ]");
    let run = scenario(ONE, &[&has_route_and_files], HARMLESS);
    let config = tempfile::tempdir().unwrap();
    let with_config = |mut command: Command| {
        command.env("DOCKER_CONFIG", config.path()).env_remove("DOCKER_HOST").env_remove("DOCKER_CONTEXT");
        command
    };
    let switch_to = |name: &str, host: &str| {
        exits(
            0,
            with_config(Command::new("docker")).args(["context", "create", name, "--docker", &format!("host={host}")]),
        );
        exits(0, with_config(Command::new("docker")).args(["context", "use", name]));
    };
    switch_to("away", "unix:///nowhere.sock");
    assert!(exits(4, &mut with_config(run.command())).contains("unix:///nowhere.sock (the context away)"));
    switch_to("here", &engine());
    exits(0, with_config(run.command()).env("ROLLPROOF_RELAY", "1"));
    assert!(exits(0, with_config(rollproof(&["doctor"])).env("ROLLPROOF_RELAY", "1")).contains("through a relay"));
}

/// Asks for a password, and is busy for the first pull that has one. It has no image. Tells of each password.
fn registry() -> (String, mpsc::Receiver<String>) {
    let (listener, (tell, told)) = (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
    let address = listener.local_addr().unwrap().to_string();
    thread::spawn(move || {
        let mut is_busy = true;
        for mut connection in listener.incoming().flatten() {
            let mut reader = BufReader::new(&connection);
            // An engine tries TLS first.
            let is_plain = reader.fill_buf().is_ok_and(|bytes| bytes.first().is_some_and(u8::is_ascii_uppercase));
            let head: Vec<_> = reader
                .take(if is_plain { 1 << 16 } else { 0 })
                .lines()
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty())
                .collect();
            let login = head.iter().find_map(|line| line.strip_prefix("Authorization: Basic "));
            let (status, code) = match login {
                None if is_plain => ("401 Unauthorized", "UNAUTHORIZED"),
                None => ("400 Bad Request", "UNSUPPORTED"),
                Some(_) if is_busy => ("429 Too Many Requests", "TOOMANYREQUESTS"),
                Some(_) => ("404 Not Found", "MANIFEST_UNKNOWN"),
            };
            // It asks with HEAD, and then with GET for the reason.
            is_busy &= login.is_none() || head[0].starts_with("HEAD");
            login.into_iter().for_each(|login| drop(tell.send(login.to_owned())));
            let body = format!(r#"{{"errors": [{{"code": "{code}"}}]}}"#);
            let head = "WWW-Authenticate: Basic realm=\"test\"\r\nContent-Type: application/json\r\nConnection: close";
            let _ = write!(connection, "HTTP/1.1 {status}\r\n{head}\r\nContent-Length: {}\r\n\r\n{body}", body.len());
        }
    });
    (address, told)
}

#[test]
fn a_pull_has_the_login_of_a_credential_helper_and_outlasts_a_busy_registry() {
    let (registry, logins) = registry();
    let cluster = format!("cluster: {{kubernetes: 1.33.4, controllers: {{mine: {{image: '{registry}/mine:1'}}}}}}");
    let run = Run::of(&format!("{cluster}\n{HARMLESS}"))
        .with_file("config.json", &format!(r#"{{"credHelpers": {{"{registry}": "test"}}}}"#))
        .with_file(
            "docker-credential-test",
            "#!/bin/sh\ncat >/dev/null; echo '{\"Username\": \"me\", \"Secret\": \"hunter2\"}'",
        );
    let folder = run.folder.with_file_name("");
    exits(0, Command::new("chmod").arg("+x").arg(folder.join("docker-credential-test")));
    let path = format!("{}:{}", folder.display(), std::env::var("PATH").unwrap());
    let shown = exits(4, run.command().env("DOCKER_HOST", engine()).env("DOCKER_CONFIG", &folder).env("PATH", path));
    assert!(
        shown.contains("again in 2s") && shown.contains("manifest unknown") && !shown.contains("hunter2"),
        "{shown}"
    );
    assert_eq!(logins.try_recv().unwrap(), "bWU6aHVudGVyMg==");
}
