//! Runs a scenario's own commands on this machine, and keeps what they print.

use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use rollproof_cluster::secret::Secrets;
use rollproof_core::text::{brief, seconds};
use rollproof_core::value::Destination;
use rollproof_engine::group::ProcessGroup;
use rollproof_scenario::spec::ExternalSpec;

use super::transcript::Transcript;

const ECHO: Duration = Duration::from_millis(200);

#[derive(Clone)]
pub struct Commands {
    pub spec: ExternalSpec,
    pub folder: PathBuf,
    pub secrets: Secrets,
}

impl Commands {
    /// Returns how it failed, if it did. An error means that it could not be run.
    pub async fn run(&self, name: &str, argv: &[String], to: Option<&Destination>) -> Result<Option<String>> {
        let Some((program, arguments)) = argv.split_first() else { return Ok(None) };
        let relative = format!("logs/commands/{name}.log");
        let cannot_write = || format!("cannot write {relative}");
        let mut transcript =
            Transcript::open(&self.folder.join(&relative), &self.secrets).with_context(cannot_write)?;

        let mut command = Command::new(program);
        command.args(arguments).stdout(transcript.sink()?).stderr(transcript.sink()?);
        command.envs(self.spec.kubeconfig.iter().map(|path| ("KUBECONFIG", &path.0)));
        command.envs(self.spec.context.iter().map(|context| ("ROLLPROOF_CONTEXT", context)));
        command.envs(to.map(|to| ("ROLLPROOF_TO", to.to_string())));
        let (mut group, began) = (ProcessGroup::start(&mut command)?, Instant::now());
        let how = loop {
            let exit = group.exit_within(ECHO).await?;
            transcript.copy(exit.is_some()).with_context(cannot_write)?;
            match exit {
                Some(status) if status.success() => return Ok(None),
                Some(status) => break format!("failed ({status})"),
                None if began.elapsed() > self.spec.timeout.0 => {
                    break format!("ran for over {}", seconds(self.spec.timeout.0));
                }
                None => {}
            }
        };
        let last_line = &transcript.last_line;
        let detail = if last_line.is_empty() { String::new() } else { format!(": {}", brief(last_line, 200)) };
        Ok(Some(format!("the {name} command {how}{detail}; its output is in {relative}")))
    }
}
