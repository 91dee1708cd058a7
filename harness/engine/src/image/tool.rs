//! Runs a program of the host, so that it and its children end when the caller gives up.

use std::fs::File;
use std::io::{Read, Seek};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail};

use crate::group::ProcessGroup;

const TAIL_LINES: usize = 12;

/// Returns the standard output. A failure quotes the end of the standard error.
pub async fn run(command: &mut Command, deadline: Duration) -> Result<String> {
    let program = command.get_program().to_string_lossy().into_owned();
    let nameless = || tempfile::tempfile().context("cannot make a temporary file; check TMPDIR");
    let (stdout, stderr) = (nameless()?, nameless()?);
    command.env("LC_ALL", "C").stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
    match ProcessGroup::start(command)?.exit_within(deadline).await? {
        Some(status) if status.success() => contents(stdout),
        Some(status) => bail!("{program} failed ({status}):\n{}", tail(&contents(stderr)?)),
        None => bail!(
            "{program} was not done after {}:\n{}",
            humantime::format_duration(deadline),
            tail(&contents(stderr)?)
        ),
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
