//! Runs a program of the host, so that it and its children end when the caller gives up.

use std::fs::File;
use std::io::{ErrorKind, Read, Seek};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

const POLL: Duration = Duration::from_millis(20);
/// Time for a program to remove its temporary files before it is killed.
const GRACE: Duration = Duration::from_secs(3);
const TAIL_LINES: usize = 12;

/// Returns the standard output. A failure quotes the end of the standard error.
pub async fn run(command: &mut Command, deadline: Duration) -> Result<String> {
    let program = command.get_program().to_string_lossy().into_owned();
    let nameless = || tempfile::tempfile().context("cannot make a temporary file; check TMPDIR");
    let (stdout, stderr) = (nameless()?, nameless()?);
    command.env("LC_ALL", "C").process_group(0);
    command.stdin(Stdio::null()).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
    let mut group = match command.spawn() {
        Ok(leader) => Group { leader },
        Err(error) if error.kind() == ErrorKind::NotFound => bail!("{program} is not installed"),
        Err(error) => bail!("cannot run {program}: {error}"),
    };
    let began = Instant::now();
    loop {
        match group.leader.try_wait()? {
            Some(status) if status.success() => return contents(stdout),
            Some(status) => bail!("{program} failed ({status}):\n{}", tail(&contents(stderr)?)),
            None if began.elapsed() > deadline => {
                let deadline = humantime::format_duration(deadline);
                bail!("{program} was not done after {deadline}:\n{}", tail(&contents(stderr)?));
            }
            None => tokio::time::sleep(POLL).await,
        }
    }
}

/// The last lines of some output, indented for an error message.
pub fn tail(output: &str) -> String {
    let lines: Vec<_> = output.lines().filter(|line| !line.trim().is_empty()).collect();
    let last = lines.iter().skip(lines.len().saturating_sub(TAIL_LINES));
    last.map(|line| format!("      {line}")).collect::<Vec<_>>().join("\n")
}

fn contents(mut file: File) -> Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

struct Group {
    leader: Child,
}

impl Group {
    fn running(&mut self) -> bool {
        matches!(self.leader.try_wait(), Ok(None))
    }
}

impl Drop for Group {
    /// Blocks briefly: the caller is about to remove the folder in which these processes work.
    fn drop(&mut self) {
        let Ok(id) = i32::try_from(self.leader.id()).map(Pid::from_raw) else { return };
        if !self.running() {
            return;
        }
        for signal in [Signal::SIGTERM, Signal::SIGKILL] {
            let _ = killpg(id, signal);
            let began = Instant::now();
            while self.running() && began.elapsed() < GRACE {
                std::thread::sleep(POLL);
            }
        }
    }
}
