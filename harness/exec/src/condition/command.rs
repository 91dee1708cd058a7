//! `command`: a shell command in a node ends as expected.

use anyhow::{Context, Result};
use async_trait::async_trait;

use rollproof_agent::protocol::{AgentRequest, Place};
use rollproof_cluster::cluster::Cluster;
use rollproof_cluster::secret::safe_cut;
use rollproof_core::history::Output;
use rollproof_core::node::NodeName;
use rollproof_scenario::condition::command::{Command, is_matched};

use super::Evaluate;
use crate::context::ClusterContext;

/// How much of the output is matched, from its end.
const KEPT_BYTES: usize = 16 << 10;

/// What the run's folder may have of how it ended, and whether its output matched.
pub async fn run_on(command: &Command, cluster: &Cluster, node: NodeName) -> Result<(Output, Option<bool>)> {
    let argv = cluster.confinement_on(node).into_iter().chain(["sh", "-c", &command.run].map(String::from)).collect();
    let exec = AgentRequest::Exec { argv, timeout: command.timeout.0, place: Place::Node };
    let mut output = cluster.nodes.get(node)?.output(exec).await?;
    let excess = output.text.ceil_char_boundary(output.text.len().saturating_sub(KEPT_BYTES));
    output.text.drain(..safe_cut(&output.text, excess));
    let matched = command.matches.as_ref().map(|pattern| is_matched(pattern, &output));
    let text = if command.keep_output { cluster.recorder.secrets().hide(&output.text).into() } else { String::new() };
    Ok((Output { text, ..output }, matched))
}

#[async_trait(?Send)]
impl Evaluate for Command {
    async fn holds(&self, ctx: &ClusterContext) -> Result<()> {
        for node in ctx.resolve(&self.node).await? {
            let (output, matched) = run_on(self, &ctx.cluster, node).await?;
            super::unmet_or_late(self.check_recorded(&output, matched).context(node), output.code.is_none())?;
        }
        Ok(())
    }
}
