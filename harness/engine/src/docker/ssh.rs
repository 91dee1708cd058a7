//! Reaches an engine through the user's own `ssh`, so that their keys, agent and configuration apply.

use std::os::fd::OwnedFd;
use std::process::Stdio;

use anyhow::{Context, Result, bail};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::process::Command;
use tokio::sync::Semaphore;
use tokio_util::task::AbortOnDropHandle;

use rollproof_core::text::shell_word;

/// By default, sshd starts dropping connections when ten are logging in.
static LOGINS: Semaphore = Semaphore::const_new(4);
const LONGEST_HEAD: usize = 1 << 16;

pub fn command(host: &str, user: Option<&str>, port: Option<u16>, socket: Option<&str>) -> Command {
    let mut command = Command::new("ssh");
    command.args(user.into_iter().flat_map(|user| ["-l", user]));
    command.args(port.into_iter().flat_map(|port| ["-p".to_owned(), port.to_string()]));
    let socket = socket.map(|path| shell_word(&format!("--host=unix://{path}")) + " ").unwrap_or_default();
    command.args(["-o", "ConnectTimeout=30", "-o", "BatchMode=yes", "-T", "--", host]);
    command.arg(format!("docker {socket}system dial-stdio"));
    command
}

/// Returns once the engine has answered on it.
pub async fn connect(mut command: Command) -> Result<UnixStream> {
    let _login = LOGINS.acquire().await?;
    let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
    command.stdin(OwnedFd::from(theirs.try_clone()?)).stdout(OwnedFd::from(theirs)).stderr(Stdio::piped());
    // In a group of its own, it outlasts a Ctrl-C, after which the run still has to clean up.
    let ssh = command.process_group(0).kill_on_drop(true).spawn().context("cannot run ssh")?;
    drop(command);
    let ended = AbortOnDropHandle::new(tokio::spawn(ssh.wait_with_output()));
    ours.set_nonblocking(true)?;
    let mut stream = UnixStream::from_std(ours)?;
    if ping(&mut stream).await.is_err() {
        drop(stream);
        let output = ended.await??;
        bail!("ssh ended ({}): {}", output.status, String::from_utf8_lossy(&output.stderr).trim().replace('\n', "; "));
    }
    // It ends when the stream is closed.
    ended.detach();
    Ok(stream)
}

async fn ping(stream: &mut UnixStream) -> std::io::Result<()> {
    stream.write_all(b"HEAD /_ping HTTP/1.1\r\nHost: localhost\r\n\r\n").await?;
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") && head.len() < LONGEST_HEAD {
        head.push(stream.read_u8().await?);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_in_the_address_becomes_an_option_or_a_command() {
        let command = command("-oProxyCommand=x", Some("me"), Some(2222), Some("/run/a;b.sock"));
        let words: Vec<_> = command.as_std().get_args().map(|word| word.to_str().unwrap()).collect();
        assert_eq!(words[..4], ["-l", "me", "-p", "2222"]);
        assert_eq!(words[9..], ["--", "-oProxyCommand=x", "docker '--host=unix:///run/a;b.sock' system dial-stdio"]);
    }

    #[tokio::test]
    async fn a_refused_login_is_quoted() {
        let mut command = Command::new("sh");
        command.args(["-c", "echo 'Permission denied (publickey).' >&2; exit 255"]);
        assert!(connect(command).await.unwrap_err().to_string().ends_with("Permission denied (publickey)."));
    }
}
