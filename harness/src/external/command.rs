//! Runs a scenario's own commands on this machine, and keeps what they print.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::group::Group;
use crate::scenario::ExternalSpec;
use crate::text::{brief, seconds};
use crate::version::Build;

const ECHO: Duration = Duration::from_millis(200);

pub struct Commands<'a> {
    pub spec: &'a ExternalSpec,
    pub folder: &'a Path,
}

impl Commands<'_> {
    /// Returns how it failed, if it did. An error means that it could not be run.
    pub async fn run(&self, name: &str, argv: &[String], to: Option<&Build>) -> Result<Option<String>> {
        let Some((program, arguments)) = argv.split_first() else { return Ok(None) };
        let relative = format!("logs/commands/{name}.log");
        let path = self.folder.join(&relative);
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        let log = File::options()
            .create(true)
            .append(true)
            .open(&path)
            .with_context(|| format!("cannot write {relative}"))?;
        let mut echo = BufReader::new(File::open(&path)?);
        echo.seek_relative(log.metadata()?.len().cast_signed())?;

        let mut command = Command::new(program);
        command.args(arguments).stdout(log.try_clone()?).stderr(log);
        command.envs(self.spec.kubeconfig.iter().map(|path| ("KUBECONFIG", &path.0)));
        command.envs(self.spec.context.iter().map(|context| ("ROLLPROOF_CONTEXT", context)));
        command.envs(to.map(|build| ("ROLLPROOF_TO", build.to_string())));
        let (mut group, began, mut last_line) = (Group::start(&mut command)?, Instant::now(), String::new());
        let how = loop {
            let exit = group.exit_within(ECHO).await?;
            for line in (&mut echo).split(b'\n').map_while(Result::ok) {
                last_line = brief(&String::from_utf8_lossy(&line), 500);
                tracing::info!("{:>7} | {last_line}", "");
            }
            match exit {
                Some(status) if status.success() => return Ok(None),
                Some(status) => break format!("failed ({status})"),
                None if began.elapsed() > self.spec.timeout.0 => {
                    break format!("ran for over {}", seconds(self.spec.timeout.0));
                }
                None => {}
            }
        };
        let last_words = if last_line.is_empty() { String::new() } else { format!(": {}", brief(&last_line, 200)) };
        Ok(Some(format!("the {name} command {how}{last_words}; its output is in {relative}")))
    }
}
