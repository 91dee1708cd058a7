//! The requests that concern no supervised process: writing files, talking to sockets and running programs.

use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::net::unix::pipe;
use tokio::process::{Child, Command};

use rollproof_core::history::Output;

use super::supervisor::OUTPUT_DRAIN;
use crate::protocol::File;
use crate::wait::within;

const MAX_OUTPUT: u64 = 1 << 20;

/// Replaces the file in one step, since a component may be watching it.
pub fn write(file: &File) -> Result<()> {
    let content = BASE64_STANDARD.decode(&file.base64)?;
    let replace = || {
        Path::new(&file.path).parent().map_or(Ok(()), std::fs::create_dir_all)?;
        let draft = format!("{}.draft", file.path);
        let mut options = std::fs::File::options();
        options.create(true).write(true).truncate(true).mode(0o600).open(&draft)?.write_all(&content)?;
        std::fs::rename(&draft, &file.path)
    };
    replace().with_context(|| format!("cannot write {}", file.path))
}

pub async fn ask(socket: &str, text: &str) -> Result<String> {
    let exchange = async {
        let mut stream = UnixStream::connect(socket).await?;
        stream.write_all(text.as_bytes()).await?;
        let mut answer = String::new();
        stream.read_to_string(&mut answer).await.map(|_| answer)
    };
    within(Duration::from_secs(10), exchange).await.with_context(|| format!("cannot talk to {socket}"))
}

/// In a process group of its own, with all that it prints in one pipe.
pub fn spawn(argv: &[String]) -> Result<(Child, pipe::Receiver)> {
    let (program, arguments) = argv.split_first().context("the command is empty")?;
    let (reader, writer) = std::io::pipe()?;
    let mut command = Command::new(program);
    command.args(arguments).process_group(0).stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
    let child = command.spawn().with_context(|| format!("cannot run {program}"))?;
    Ok((child, pipe::Receiver::from_owned_fd(reader.into())?))
}

/// A program that outlasts `limit` is killed with its children, and has no exit code.
pub async fn exec(argv: Vec<String>, limit: Duration) -> Result<Output> {
    let (mut child, mut reader) = spawn(&argv)?;
    let mut bytes = Vec::new();
    let read = async {
        let _ = (&mut reader).take(MAX_OUTPUT).read_to_end(&mut bytes).await;
        let _ = tokio::io::copy(&mut reader, &mut tokio::io::sink()).await;
    };
    let status = {
        let mut read = std::pin::pin!(read);
        let mut run = std::pin::pin!(tokio::time::timeout(limit, child.wait()));
        tokio::select! {
            () = &mut read => run.await,
            // What it left in the background may hold the pipe open.
            status = &mut run => (status, tokio::time::timeout(OUTPUT_DRAIN, read).await).0,
        }
    };
    if let Some(group) = child.id().and_then(|pid| i32::try_from(pid).ok()) {
        let _ = killpg(Pid::from_raw(group), Signal::SIGKILL);
    }
    let code = status.ok().transpose()?.and_then(|status| status.code());
    Ok(Output { code, text: String::from_utf8_lossy(&bytes).into_owned() })
}
