//! `command`: a shell command in a node ends as expected.

use anyhow::{Result, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use rollproof_core::history::Output;
use rollproof_core::value::{Pattern, Period, Target};
use rollproof_core::yaml::At;

use crate::validate::{Validate, Validator};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Command {
    pub node: Vec<At<Target>>,
    /// Passed to `sh -c`, as root, in each node.
    pub run: String,
    /// The exit code that it must have.
    #[serde(default)]
    pub code: u8,
    /// Tried on the last 16 KiB of the first MiB of its output.
    pub matches: Option<Pattern>,
    #[serde(default = "Period::of_secs::<10>", deserialize_with = "Period::positive")]
    pub timeout: Period,
    /// Record its output in the run's folder, with the secrets that rollproof knows hidden.
    #[serde(default)]
    pub keep_output: bool,
}

impl Command {
    /// `matched` stands in for the pattern, since the output may not have been kept.
    pub fn check_recorded(&self, output: &Output, matched: Option<bool>) -> Result<()> {
        let shown =
            if self.keep_output || !output.text.is_empty() { "" } else { " (`keepOutput` would show its output)" };
        ensure!(output.code == Some(self.code.into()), "{output}{shown}");
        match &self.matches {
            Some(pattern) if !matched.unwrap_or_else(|| is_matched(pattern, output)) => {
                anyhow::bail!("its output does not match `{pattern}`: {output}{shown}")
            }
            _ => Ok(()),
        }
    }
}

/// Without the last newline, so that `^ok$` matches what `echo ok` prints.
pub fn is_matched(pattern: &Pattern, output: &Output) -> bool {
    pattern.is_in(output.text.trim_end_matches('\n'))
}

impl Validate for Command {
    fn validate(&self, validator: &mut Validator) {
        validator.targets(&self.node);
        validator.needs.runs_commands = true;
    }
}
