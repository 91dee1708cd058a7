//! Runs other programs.

use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

pub const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

/// The one that `ROLLPROOF` names, else the one that cargo has just built.
pub fn rollproof(arguments: &[&str]) -> Command {
    let mut command = Command::new(std::env::var_os("ROLLPROOF").unwrap_or(env!("CARGO_BIN_EXE_rollproof").into()));
    command.args(arguments);
    command
}

/// For a program with no deadline of its own.
pub fn bounded(program: &str, arguments: &[&str]) -> Command {
    let mut command = Command::new("timeout");
    command.args(["--foreground", "15m", program]).args(arguments);
    command
}

pub fn docker(arguments: &[&str]) -> Result<String> {
    output(&mut bounded("docker", arguments))
}

/// Its standard output, if it succeeds.
pub fn output(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
    let [text, errors] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    ensure!(output.status.success(), "{command:?} ended with {}:\n{text}{errors}", output.status);
    Ok(text.trim().to_owned())
}

pub fn seconds_of<T>(work: impl FnOnce() -> Result<T>) -> Result<f64> {
    let began = Instant::now();
    work().map(|_| began.elapsed().as_secs_f64())
}

/// Of a rollproof that comes to any verdict. The peak is in MiB.
pub fn seconds_and_peak(command: &mut Command) -> Result<(f64, f64)> {
    let (began, mut peak) = (Instant::now(), 0.0_f64);
    let mut process = KillOnDrop(command.stdout(Stdio::null()).spawn()?);
    loop {
        peak = peak.max(crate::usage::mib(process.0.id(), "VmHWM"));
        if let Some(status) = process.0.try_wait()? {
            ensure!(matches!(status.code(), Some(0 | 1 | 3)), "{command:?} ended with {status}");
            return Ok((began.elapsed().as_secs_f64(), peak));
        }
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// Killed when it is dropped.
pub struct KillOnDrop(pub Child);

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// Runs a command when it is dropped.
pub struct Cleanup(pub Command);

impl Drop for Cleanup {
    fn drop(&mut self) {
        if let Err(error) = output(&mut self.0) {
            eprintln!("something is left: {error:#}");
        }
    }
}
