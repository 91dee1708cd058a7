//! Which apiserver is at the far end of each connection that a component has through the balancer.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use anyhow::{Context, Result};

use rollproof_core::component::Component;
use rollproof_core::node::{NodeName, Slot};

use super::Balancer;

const LIST: &str = "ss --no-header --tcp --numeric --processes state established dst \"$1\"";

impl Balancer {
    /// By the client's own address. `None` where HAProxy no longer tells, as for a connection from before a reload.
    pub async fn connections_of(&self, client: Slot) -> Result<BTreeMap<SocketAddr, Option<NodeName>>> {
        let node = self.nodes.get(client.node)?;
        let pid = node.process(client.component).pid.with_context(|| format!("{client} does not run"))?;
        let sockets = node.run(LIST, &[&self.network.api_address(NodeName::Balancer).to_string()]).await?;
        // A controller has its node to itself, and may leave its connections to its children.
        let is_clients =
            |line: &&str| client.component == Component::Controller || line.contains(&format!("pid={pid},"));
        let addresses =
            sockets.lines().filter(is_clients).filter_map(|line| line.split_whitespace().nth(2)?.parse().ok());
        let addresses: Vec<SocketAddr> = addresses.collect();
        let sessions = self.sessions().await?;
        Ok(addresses.into_iter().map(|address| (address, sessions.get(&address).copied())).collect())
    }
}
