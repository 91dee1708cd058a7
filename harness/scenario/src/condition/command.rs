//! `command`: a shell command in a node ends as expected.

use anyhow::{Result, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use rollproof_core::history::Output;
use rollproof_core::value::{Pattern, Period, Target};
use rollproof_core::yaml::At;

use crate::validate::{Validate, Validator};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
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
}

impl Command {
    pub fn check(&self, output: &Output) -> Result<()> {
        self.check_recorded(output, None)
    }

    /// `matched` stands in for the pattern.
    pub fn check_recorded(&self, output: &Output, matched: Option<bool>) -> Result<()> {
        ensure!(output.code == Some(self.code.into()), "{output}");
        match &self.matches {
            Some(pattern) if !matched.unwrap_or_else(|| is_matched(pattern, output)) => {
                anyhow::bail!("its output does not match `{pattern}`: {output}")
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
    }
}
