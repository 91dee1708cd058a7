//! HAProxy in front of the apiservers.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};

use super::pki::Subject;
use super::{API_PORT, Cluster};
use crate::agent::protocol::{File, Order, Reply};
use crate::component::Component;
use crate::node::NodeName;

const CONFIG: &str = "/etc/haproxy/haproxy.cfg";
const SOCKET: &str = "/run/haproxy.sock";

pub struct Balancer<'a>(&'a Cluster);

impl Cluster {
    pub fn balancer(&self) -> Balancer<'_> {
        Balancer(self)
    }
}

impl Balancer<'_> {
    pub(super) fn command() -> Vec<String> {
        ["haproxy", "-db", "-f", CONFIG].map(String::from).into()
    }

    pub(super) fn files(&self) -> Result<Vec<File>> {
        let authority = &self.0.pki.kubernetes;
        let pair = authority.issue(&Subject::client("rollproof-balancer", None))?;
        let backends = self.0.spec.first_nodes().into_iter().filter(|node| node.runs(Component::Apiserver));
        let servers: String = backends.map(|node| format!("  server {node} {}\n", self.0.api_address(node))).collect();
        let config = format!(include_str!("haproxy.cfg"), socket = SOCKET, port = API_PORT, servers = servers,);
        Ok(vec![
            File::new(CONFIG, config),
            File::new("/etc/haproxy/ca.crt", &authority.pair.cert),
            File::new("/etc/haproxy/client.pem", pair.cert + &pair.key),
        ])
    }

    async fn ask(&self, command: String) -> Result<String> {
        match self.0.node(NodeName::Balancer)?.order(Order::Ask { socket: SOCKET.into(), text: command + "\n" }).await?
        {
            Reply::Text(text) => Ok(text),
            other => bail!("the balancer's agent answered {other:?}"),
        }
    }

    async fn set_state(&self, node: NodeName, state: &str) -> Result<()> {
        let answer = self.ask(format!("set server apiservers/{node} state {state}")).await?;
        ensure!(answer.trim().is_empty(), "the balancer refused: {}", answer.trim());
        Ok(())
    }

    /// No new connection goes to `node`. Open ones stay.
    pub async fn drain(&self, node: NodeName) -> Result<()> {
        self.set_state(node, "drain").await
    }

    pub async fn restore(&self, node: NodeName) -> Result<()> {
        self.set_state(node, "ready").await
    }

    /// The backends that get new connections.
    pub async fn serving(&self) -> Result<BTreeSet<NodeName>> {
        let table = self.ask("show servers state apiservers".into()).await?;
        let serving = table.lines().filter_map(|line| match line.split(' ').collect::<Vec<_>>()[..] {
            // Operational state 2 is "running", and administrative state 0 is "no restriction".
            [_, _, _, name, _, "2", "0", ..] => name.parse().ok(),
            _ => None,
        });
        Ok(serving.collect())
    }

    pub async fn check_serving(&self, node: NodeName) -> Result<()> {
        ensure!(self.serving().await?.contains(&node), "the balancer does not send to {node}");
        Ok(())
    }
}
