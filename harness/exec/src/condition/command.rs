//! `command`: a shell command in a node ends as expected.

use anyhow::{Context, Result};
use async_trait::async_trait;

use rollproof_agent::protocol::{AgentRequest, Place};
use rollproof_cluster::cluster::Cluster;
use rollproof_cluster::secret::{Secrets, safe_cut};
use rollproof_core::history::Output;
use rollproof_core::node::NodeName;
use rollproof_scenario::condition::command::{Command, is_matched};

use super::Evaluate;
use crate::context::ClusterContext;

/// How much of the output is kept and matched, from its end.
const KEPT_BYTES: usize = 16 << 10;

pub async fn run_on(command: &Command, cluster: &Cluster, node: NodeName) -> Result<Output> {
    let argv = ["sh", "-c", &command.run].map(String::from).into();
    let mut output = cluster
        .nodes
        .get(node)?
        .output(AgentRequest::Exec { argv, timeout: command.timeout.0, place: Place::Node })
        .await?;
    let excess = output.text.ceil_char_boundary(output.text.len().saturating_sub(KEPT_BYTES));
    output.text.drain(..safe_cut(&output.text, excess));
    Ok(output)
}

/// Whether `output` matches, if the run's folder will not show that because it hides a secret.
pub fn hidden_match(command: &Command, output: &Output, secrets: &Secrets) -> Option<bool> {
    let pattern = command.matches.as_ref()?;
    let is_changed = |text: &str| secrets.hide(text) != text;
    let in_json = serde_json::Value::from(output.text.as_str()).to_string();
    (is_changed(&in_json) || is_changed(&pattern.to_string())).then(|| is_matched(pattern, output))
}

#[async_trait(?Send)]
impl Evaluate for Command {
    async fn holds(&self, ctx: &ClusterContext) -> Result<()> {
        for node in ctx.resolve(&self.node).await? {
            let output = run_on(self, &ctx.cluster, node).await?;
            super::unmet_or_late(self.check(&output).context(node), output.code.is_none())?;
        }
        Ok(())
    }
}
