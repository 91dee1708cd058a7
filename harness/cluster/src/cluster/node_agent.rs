//! The harness's side of the stand-in node agent.

use anyhow::{Result, bail};

use rollproof_agent::protocol::{AgentRequest, Reply};
use rollproof_agent::stand_in::NodeReport;
use rollproof_core::component::Component;
use rollproof_core::node::{NodeName, Slot};

use super::health::https_port;
use super::{Cluster, SELF_SIGNED};

const SOCKET: &str = "/run/node-agent.sock";

impl Cluster {
    /// A component that makes its own certificate is verified against that very file, as Rancher does.
    pub(crate) fn node_agent_command(&self, slot: Slot, authority: &str) -> Vec<String> {
        let probe = |component: Component| {
            let self_signed =
                self.spec.certificates.is_self_signed(component).then(|| format!("{SELF_SIGNED}/{component}.crt"));
            format!("--probe={component},{},{}", https_port(component), self_signed.as_deref().unwrap_or(authority))
        };
        let arguments = vec!["stand-in".to_owned(), "node-agent".to_owned(), format!("--socket={SOCKET}")];
        [
            self.clocks.launcher_of(slot),
            self.builds.images().agent_command.clone(),
            arguments,
            Component::ELECTING.map(probe).into(),
        ]
        .concat()
    }

    pub async fn ask_node_agent(&self, node: NodeName) -> Result<NodeReport> {
        match self.nodes.get(node)?.request(AgentRequest::Ask { socket: SOCKET.into(), text: String::new() }).await? {
            Reply::Text(text) => Ok(serde_json::from_str(&text)?),
            _ => bail!("the agent of {node} answered with no text"),
        }
    }

    pub async fn check_probes(&self, node: NodeName) -> Result<()> {
        match self.ask_node_agent(node).await?.failures.into_iter().next() {
            Some((name, why)) => bail!("the probe of {name} fails: {why}"),
            None => Ok(()),
        }
    }
}
