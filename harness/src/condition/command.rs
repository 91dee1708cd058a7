//! `command`: a shell command in a node ends as expected.

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Test;
use crate::agent::protocol::{Order, Place};
use crate::cluster::Cluster;
use crate::history::Output;
use crate::node::NodeName;
use crate::plan::Walk;
use crate::secret::{Secrets, safe_cut};
use crate::step::Cue;
use crate::value::{Pattern, Period, Target};
use crate::yaml::At;

/// How much of the output is kept and matched, from its end.
const KEPT_BYTES: usize = 16 << 10;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Command {
    pub node: Vec<At<Target>>,
    run: String,
    #[serde(default)]
    code: u8,
    matches: Option<Pattern>,
    #[serde(default = "Period::of_secs::<10>", deserialize_with = "Period::positive")]
    pub timeout: Period,
}

impl Command {
    pub async fn run_on(&self, cluster: &Cluster, node: NodeName) -> Result<Output> {
        let argv = ["sh", "-c", &self.run].map(String::from).into();
        let mut output =
            cluster.node(node)?.output(Order::Exec { argv, timeout: self.timeout.0, place: Place::Node }).await?;
        let excess = output.text.ceil_char_boundary(output.text.len().saturating_sub(KEPT_BYTES));
        output.text.drain(..safe_cut(&output.text, excess));
        Ok(output)
    }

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

    /// Whether `output` matches, if the run's folder will not show that because it hides a secret.
    pub fn hidden_match(&self, output: &Output, secrets: &Secrets) -> Option<bool> {
        let pattern = self.matches.as_ref()?;
        let is_changed = |text: &str| secrets.hide(text) != text;
        let in_json = serde_json::Value::from(output.text.as_str()).to_string();
        (is_changed(&in_json) || is_changed(&pattern.to_string())).then(|| is_matched(pattern, output))
    }
}

/// Without the last newline, so that `^ok$` matches what `echo ok` prints.
fn is_matched(pattern: &Pattern, output: &Output) -> bool {
    pattern.is_in(output.text.trim_end_matches('\n'))
}

#[async_trait(?Send)]
impl Test for Command {
    fn review(&self, walk: &mut Walk) {
        walk.targets(&self.node);
    }

    async fn holds(&self, cue: &Cue) -> Result<()> {
        for node in cue.resolve(&self.node).await? {
            super::unmet(self.check(&self.run_on(&cue.cluster, node).await?).context(node))?;
        }
        Ok(())
    }
}
