//! The harness is killed, loses its engine, or runs out of room.

use std::os::unix::net::{UnixListener, UnixStream};
use std::process::{Child, Command};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use nix::sys::signal::Signal;
use tempfile::TempDir;

use crate::common::{exits, printed, rollproof, without_engine};
use crate::lifecycle::LONG_ETCD;
use crate::processes::signal;
use crate::run::{Run, docker};

/// What was recorded still opens.
#[track_caller]
fn assert_kept(run: &Run) {
    exits(3, &mut without_engine(&["check", run.folder.to_str().unwrap()]));
    assert!(!run.events("process-started").is_empty());
}

#[test]
#[ignore = "nightly"]
fn the_containers_of_a_dead_harness_end_themselves() {
    // One that is stopped keeps its connections open, as one on a machine that has vanished does.
    for how in [Signal::SIGKILL, Signal::SIGSTOP] {
        let run = Run::of(
            "cluster: {kubernetes: 1.33.4, controlPlanes: 1, workers: 1}\nsteps: [{observe: 5m}]\ninvariants: [etcd-quorum]",
        );
        let mut child = run.until_line("step 1");
        let running = || docker(&["ps", "-q", &format!("--filter=label=rollproof.run={}", run.id())]);
        assert_eq!(running().lines().count(), 3);
        signal(&child, how);
        let deadline = Instant::now() + Duration::from_secs(120);
        while !running().is_empty() && Instant::now() < deadline {
            thread::sleep(Duration::from_secs(1));
        }
        let left = running();
        child.kill().unwrap();
        child.wait().unwrap();
        exits(0, &mut rollproof(&["clean", &run.id()]));
        assert_eq!((left, run.leftovers()), Default::default());
        assert_kept(&run);
    }
}

/// A proxy for the engine's socket that can be cut, or fall silent.
struct EngineProxy {
    folder: TempDir,
    clients: Arc<Mutex<Vec<UnixStream>>>,
    is_silent: Arc<AtomicBool>,
}

impl EngineProxy {
    fn open() -> Self {
        let engine = docker(&["context", "inspect", "--format", "{{.Endpoints.docker.Host}}"]);
        let this = Self { folder: tempfile::tempdir().unwrap(), clients: Arc::default(), is_silent: Arc::default() };
        let listener = UnixListener::bind(this.folder.path().join("socket")).unwrap();
        let (clients, is_silent) = (this.clients.clone(), this.is_silent.clone());
        thread::spawn(move || {
            for client in listener.incoming().map_while(Result::ok) {
                let server = UnixStream::connect(engine.trim().trim_start_matches("unix://")).unwrap();
                for (from, to) in [(&client, &server), (&server, &client)] {
                    let (from, to, is_silent) = (from.try_clone().unwrap(), to.try_clone().unwrap(), is_silent.clone());
                    thread::spawn(move || pass(from, to, &is_silent));
                }
                clients.lock().unwrap().push(client);
            }
        });
        this
    }

    fn start(&self, run: &Run) -> Child {
        let host = format!("unix://{}", self.folder.path().join("socket").display());
        Run::spawn_until(run.command().env("DOCKER_HOST", host), "step 1")
    }

    fn cut(&self) {
        fs::remove_file(self.folder.path().join("socket")).unwrap();
        self.clients.lock().unwrap().iter().for_each(|client| drop(client.shutdown(std::net::Shutdown::Both)));
    }
}

fn pass(mut from: UnixStream, mut to: UnixStream, is_silent: &AtomicBool) -> io::Result<()> {
    let mut bytes = vec![0; 1 << 16];
    while let length @ 1.. = io::Read::read(&mut from, &mut bytes)? {
        if !is_silent.load(Ordering::Relaxed) {
            io::Write::write_all(&mut to, &bytes[..length])?;
        }
    }
    to.shutdown(std::net::Shutdown::Write)
}

#[track_caller]
fn assert_fails_for(cause: &str, run: &Run, child: Child) {
    let output = child.wait_with_output().unwrap();
    exits(0, &mut rollproof(&["clean", &run.id()]));
    let shown = printed(&output);
    assert!(output.status.code() == Some(4) && shown.contains(cause) && shown.contains("rollproof clean"), "{shown}");
    assert_eq!((run.violated(), run.leftovers()), Default::default());
    assert_kept(run);
}

#[test]
fn a_lost_engine_is_no_verdict_on_the_cluster() {
    let (run, proxy) = (Run::of(LONG_ETCD), EngineProxy::open());
    let child = proxy.start(&run);
    proxy.cut();
    assert_fails_for("engine", &run, child);
}

#[test]
#[ignore = "nightly"]
fn a_violation_outranks_an_engine_that_is_lost_later() {
    let run = Run::of(
        "cluster: {driver: etcd, members: 1}
steps: [{expect: {etcd-get: {key: k, equals: v}}}, {observe: 3s}, {observe: 5m}]
invariants: [expectations]",
    );
    let proxy = EngineProxy::open();
    let host = format!("unix://{}", proxy.folder.path().join("socket").display());
    let child = Run::spawn_until(run.command().env("DOCKER_HOST", host), "step 3");
    proxy.cut();
    let output = child.wait_with_output().unwrap();
    exits(0, &mut rollproof(&["clean", &run.id()]));
    assert!(output.status.code() == Some(1) && run.result()["ending"]["failed"].is_string(), "{}", printed(&output));
}

#[test]
#[ignore = "nightly"]
fn an_engine_that_hangs_is_no_verdict_on_the_cluster() {
    let (run, proxy) = (Run::of(LONG_ETCD), EngineProxy::open());
    let child = proxy.start(&run);
    proxy.is_silent.store(true, Ordering::Relaxed);
    assert_fails_for("the engine has passed on no answer", &run, child);
}

#[test]
#[ignore = "nightly"]
fn a_write_that_fails_ends_the_run() {
    let run = Run::of(LONG_ETCD);
    // No file may pass 100 KiB, as on a disk that somebody else has just filled.
    let mut confined = Command::new("bash");
    confined.args(["-c", "trap '' XFSZ; ulimit -f 100; exec \"$@\"", "bash", env!("CARGO_BIN_EXE_rollproof")]);
    let shown = exits(4, confined.args(&run.arguments));
    assert!(shown.contains("cannot write") && shown.contains("File too large"), "{shown}");
    assert_eq!(run.leftovers(), "");
    assert_kept(&run);
}

#[test]
#[ignore = "nightly"]
fn logs_that_outgrow_the_size_limit_end_the_run() {
    let run = Run::of(&LONG_ETCD.replace("driver: etcd", "driver: etcd, flags: {etcd: [--log-level=debug]}"));
    let shown = exits(4, run.command().env("ROLLPROOF_MAX_RUN_MIB", "1"));
    assert!(shown.contains("its history and logs have reached 1 MiB"), "{shown}");
    assert_eq!(run.leftovers(), "");
    assert_kept(&run);
}
