//! HAProxy in front of the apiservers. Its configuration is always written whole, from one state.

mod connections;
mod server_state;

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use parking_lot::Mutex;

use rollproof_agent::protocol::{AgentRequest, File, Reply};
use rollproof_core::component::Component;
use rollproof_core::node::NodeName;
use rollproof_core::text::brief;
use rollproof_core::value::Period;
use rollproof_scenario::spec::{BalancerSpec, ClusterSpec, HealthCheck};

use crate::network::{API_PORT, Network};
use crate::node::Nodes;
use crate::pki::{Authority, Subject};

const CONFIG: &str = "/etc/haproxy/haproxy.cfg";
const SOCKET: &str = "/run/haproxy.sock";
const MASTER_SOCKET: &str = "/run/haproxy-master.sock";

/// What a fault changes about the balancer for as long as it lasts.
#[derive(Clone, Debug, PartialEq)]
pub enum Override {
    Check(HealthCheck),
    IdleTimeout(Period),
    /// Only this backend gets new connections.
    Pin(NodeName),
    /// This backend gets new connections whatever becomes of it.
    Keep(NodeName),
}

#[derive(Clone, Default)]
struct State {
    /// Whether each is in service, or drained.
    backends: BTreeMap<NodeName, bool>,
    /// Each under its fault's key. Later ones win.
    overrides: Vec<(String, Override)>,
}

/// What HAProxy is to do.
#[derive(Clone, PartialEq)]
struct Settings {
    spec: BalancerSpec,
    weights: BTreeMap<NodeName, u8>,
    unchecked: BTreeSet<NodeName>,
}

impl Settings {
    fn of(spec: &BalancerSpec, state: &State) -> Self {
        let weights = state.backends.iter().map(|(node, in_service)| (*node, u8::from(*in_service))).collect();
        let mut settings = Self { spec: spec.clone(), weights, unchecked: BTreeSet::new() };
        for (_, change) in &state.overrides {
            match change {
                Override::Check(check) => settings.spec.check = *check,
                Override::IdleTimeout(timeout) => settings.spec.idle_timeout = Some(*timeout),
                Override::Pin(node) => {
                    settings.weights.values_mut().for_each(|weight| *weight = 0);
                    settings.weights.insert(*node, 1);
                }
                Override::Keep(node) => {
                    settings.weights.insert(*node, 1);
                    settings.unchecked.insert(*node);
                }
            }
        }
        settings
    }

    /// Weights can be set while HAProxy runs. All else takes a reload.
    fn differs_in_weights_alone(&self, other: &Self) -> bool {
        self.spec == other.spec && self.unchecked == other.unchecked && self.weights.keys().eq(other.weights.keys())
    }
}

pub struct Balancer {
    spec: BalancerSpec,
    nodes: Arc<Nodes>,
    network: Arc<Network>,
    state: Mutex<State>,
    /// What the running HAProxy was last told. Held while it is told more.
    applied: tokio::sync::Mutex<Settings>,
}

impl Balancer {
    pub(crate) fn new(cluster: &ClusterSpec, nodes: Arc<Nodes>, network: Arc<Network>) -> Self {
        let backends = cluster.first_nodes().into_iter().filter(|node| node.runs(Component::Apiserver));
        let backends = backends.map(|node| (node, !*cluster.bootstrap || node == NodeName::Bootstrap)).collect();
        let (spec, state) = (cluster.balancer.clone(), State { backends, overrides: Vec::new() });
        Self { applied: Settings::of(&spec, &state).into(), state: state.into(), spec, nodes, network }
    }

    /// With a master process, so that a reload keeps the open connections.
    pub(crate) fn command() -> Vec<String> {
        ["haproxy", "-W", "-db", "-S", MASTER_SOCKET, "-f", CONFIG].map(String::from).into()
    }

    pub(crate) fn files(&self, authority: &Authority) -> Result<Vec<File>> {
        let pair = authority.issue(&Subject::client("rollproof-balancer", None))?;
        Ok(vec![
            self.config(&self.settings()),
            server_state::empty_file(),
            File::new("/etc/haproxy/ca.crt", &authority.pair.cert),
            File::new("/etc/haproxy/client.pem", pair.cert + &pair.key),
        ])
    }

    fn settings(&self) -> Settings {
        Settings::of(&self.spec, &self.state.lock())
    }

    fn config(&self, Settings { spec, weights, unchecked }: &Settings) -> File {
        let check = match spec.check {
            HealthCheck::Readyz => {
                "option httpchk GET /readyz\n  \
                 default-server check check-ssl verify required ca-file /etc/haproxy/ca.crt crt /etc/haproxy/client.pem"
            }
            HealthCheck::Tcp => "default-server check",
        };
        let server = |(node, weight): (&NodeName, &u8)| {
            let check = if unchecked.contains(node) { " no-check" } else { "" };
            format!("  server {node} {} weight {weight}{check}\n", self.network.api_address(*node))
        };
        let servers: String = weights.iter().map(server).collect();
        // HAProxy's longest timeout is under 25 days.
        let idle = spec.idle_timeout.map_or(u128::MAX, |timeout| timeout.0.as_millis()).clamp(1, 24 * 86_400_000);
        let text = format!(
            include_str!("haproxy.cfg"),
            socket = SOCKET,
            state = server_state::PATH,
            port = API_PORT,
            idle = idle,
            check = check,
            servers = servers
        );
        File::new(CONFIG, text)
    }

    async fn ask(&self, socket: &str, command: String) -> Result<String> {
        let request = AgentRequest::Ask { socket: socket.into(), text: command + "\n" };
        match self.nodes.get(NodeName::Balancer)?.request(request).await? {
            Reply::Text(text) => Ok(text),
            _ => bail!("the balancer's agent answered with no text"),
        }
    }

    /// If this fails, the state keeps the change, and the next call applies it too.
    async fn change(&self, change: impl FnOnce(&mut State)) -> Result<()> {
        let mut applied = self.applied.lock().await;
        change(&mut self.state.lock());
        let (wanted, node) = (self.settings(), self.nodes.get(NodeName::Balancer)?);
        node.request(AgentRequest::Write(vec![self.config(&wanted)])).await?;
        if node.process(Component::Haproxy).pid.is_none() {
            // It reads the file when it starts.
        } else if wanted.differs_in_weights_alone(&applied) {
            // Those that gain go first, so that there is never no backend in between.
            let mut weights: Vec<_> = wanted.weights.iter().collect();
            weights.sort_by_key(|(_, weight)| std::cmp::Reverse(**weight));
            let commands: Vec<_> =
                weights.iter().map(|(node, to)| format!("set weight apiservers/{node} {to}")).collect();
            let answer = self.ask(SOCKET, commands.join("; ")).await?;
            ensure!(answer.trim().is_empty(), "the balancer refused: {}", answer.trim());
        } else {
            let shown = self.ask(SOCKET, "show servers state apiservers".into()).await?;
            node.request(AgentRequest::Write(vec![server_state::file(&shown, &wanted)])).await?;
            let answer = self.ask(MASTER_SOCKET, "reload".into()).await;
            // It would be out of date at a later start.
            node.request(AgentRequest::Write(vec![server_state::empty_file()])).await?;
            let answer = answer?;
            ensure!(answer.contains("Success=1"), "the balancer did not reload: {}", brief(&answer, 200));
        }
        *applied = wanted;
        Ok(())
    }

    /// No new connection goes to `node`. Open ones stay.
    pub async fn drain(&self, node: NodeName) -> Result<()> {
        self.change(|state| state.backends.get_mut(&node).into_iter().for_each(|in_service| *in_service = false)).await
    }

    /// Adds `node`, or ends its draining.
    pub async fn serve(&self, node: NodeName) -> Result<()> {
        self.change(|state| state.backends.extend([(node, true)])).await
    }

    pub async fn remove(&self, node: NodeName) -> Result<()> {
        self.change(|state| state.backends.retain(|backend, _| *backend != node)).await
    }

    pub async fn add_overrides(&self, key: &str, overrides: Vec<Override>) -> Result<()> {
        self.change(|state| state.overrides.extend(overrides.into_iter().map(|change| (key.to_owned(), change)))).await
    }

    pub async fn remove_overrides(&self, key: &str) -> Result<()> {
        self.change(|state| state.overrides.retain(|(fault_key, _)| fault_key != key)).await
    }

    pub fn is_meant_to_serve(&self, node: NodeName) -> bool {
        self.settings().weights.get(&node).is_some_and(|weight| *weight > 0)
    }

    /// Whether a fault keeps new connections from `node`.
    fn is_pinned_away_from(&self, node: NodeName) -> bool {
        let state = self.state.lock();
        state.overrides.iter().any(|(_, change)| matches!(change, Override::Pin(only) if *only != node))
    }

    /// One column of HAProxy's statistics, for each backend.
    pub async fn column(&self, name: &str) -> Result<BTreeMap<NodeName, String>> {
        let table = self.ask(SOCKET, "show stat apiservers 4 -1".into()).await?;
        let mut rows = table.lines().map(|line| line.split(',').collect::<Vec<_>>());
        let index = rows.next().and_then(|heading| heading.iter().position(|column| *column == name));
        Ok(rows.filter_map(|row| Some((row.get(1)?.parse().ok()?, row.get(index?)?.to_string()))).collect())
    }

    /// The backend of each open connection, by the client's address.
    pub(crate) async fn sessions(&self) -> Result<BTreeMap<SocketAddr, NodeName>> {
        let session = |line: &str| {
            let field = |name: &str| line.split(' ').find_map(|word| word.strip_prefix(name));
            Some((field("src=")?.parse().ok()?, field("srv=")?.parse().ok()?))
        };
        Ok(self.ask(SOCKET, "show sess".into()).await?.lines().filter_map(session).collect())
    }

    /// The backends that get new connections.
    pub async fn serving(&self) -> Result<BTreeSet<NodeName>> {
        let (statuses, weights) = (self.column("status").await?, self.column("weight").await?);
        let is_serving = |node: &NodeName, status: &str| {
            (status.starts_with("UP") || status == "no check") && weights.get(node).is_some_and(|weight| weight != "0")
        };
        Ok(statuses.iter().filter(|(node, status)| is_serving(node, status)).map(|(node, _)| *node).collect())
    }

    pub async fn check_serving(&self, node: NodeName) -> Result<()> {
        let serving = self.serving().await?;
        ensure!(serving.contains(&node) || self.is_pinned_away_from(node), "the balancer does not send to {node}");
        Ok(())
    }
}
