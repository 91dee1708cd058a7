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
        output.text.drain(..output.text.ceil_char_boundary(output.text.len().saturating_sub(KEPT_BYTES)));
        Ok(output)
    }

    pub fn check(&self, output: &Output) -> Result<()> {
        ensure!(output.code == Some(self.code.into()), "{output}");
        match &self.matches {
            // Without the last newline, so that `^ok$` matches what `echo ok` prints.
            Some(pattern) if !pattern.is_in(output.text.trim_end_matches('\n')) => {
                anyhow::bail!("its output does not match `{pattern}`: {output}")
            }
            _ => Ok(()),
        }
    }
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
