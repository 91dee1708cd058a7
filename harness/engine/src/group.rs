//! A program of the host, which ends with its children when the caller gives up on it.

use std::io::ErrorKind;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

const POLL: Duration = Duration::from_millis(20);
/// Time for a program to remove its temporary files before it is killed.
const GRACE: Duration = Duration::from_secs(3);

pub struct ProcessGroup {
    leader: Child,
}

impl ProcessGroup {
    pub fn start(command: &mut Command) -> Result<Self> {
        let program = command.get_program().to_string_lossy().into_owned();
        match command.process_group(0).stdin(Stdio::null()).spawn() {
            Ok(leader) => Ok(Self { leader }),
            Err(error) if error.kind() == ErrorKind::NotFound => bail!("{program} is not installed"),
            Err(error) => bail!("cannot run {program}: {error}"),
        }
    }

    /// `None` if it still runs after `limit`.
    pub async fn exit_within(&mut self, limit: Duration) -> Result<Option<ExitStatus>> {
        let began = Instant::now();
        while self.running() && began.elapsed() < limit {
            tokio::time::sleep(POLL).await;
        }
        Ok(self.leader.try_wait()?)
    }

    fn running(&mut self) -> bool {
        matches!(self.leader.try_wait(), Ok(None))
    }
}

impl Drop for ProcessGroup {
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
