//! A fault's own nftables table in a node. Its counters are the fault's proof.

use anyhow::{Result, ensure};

use rollproof_cluster::cluster::Cluster;
use rollproof_cluster::node::shell_in_base;
use rollproof_core::node::NodeName;
use rollproof_core::text::count;

use crate::context::{ClusterContext, Effect};

pub struct Chain {
    kind: &'static str,
    hook: &'static str,
    rules: Vec<String>,
}

impl Chain {
    pub fn filter(hook: &'static str, rules: Vec<String>) -> Self {
        Self { kind: "filter", hook, rules }
    }

    /// Outgoing packets whose mark it changes are routed again.
    pub fn reroute(rules: Vec<String>) -> Self {
        Self { kind: "route", hook: "output", rules }
    }
}

pub async fn install(ctx: &ClusterContext, effect: &mut Effect, name: NodeName, chains: &[Chain]) -> Result<()> {
    let chain = |Chain { kind, hook, rules }: &Chain| {
        format!("chain {hook} {{\ntype {kind} hook {hook} priority -150\n{}\n}}\n", rules.join("\n"))
    };
    let (key, node) = (effect.key(), ctx.cluster.nodes.get(name)?);
    let table = format!("table ip {key} {{\n{}}}", chains.iter().map(chain).collect::<String>());
    node.request_persistent(&key, shell_in_base("echo \"$1\" | nft -f /dev/stdin", &[&table])).await?;
    // Adding it first makes this succeed on a node that has been rebuilt since.
    let remove = shell_in_base("nft \"add table ip $1; delete table ip $1\"", &[&key]);
    effect.undone_by(async move { node.cancel_persistent(&key, [remove]).await });
    Ok(())
}

/// Nothing enters or leaves the node, not even a reset.
pub async fn isolate(ctx: &ClusterContext, effect: &mut Effect, name: NodeName) -> Result<()> {
    let chains = [
        Chain::filter("prerouting", vec!["iifname eth0 counter drop".into()]),
        Chain::filter("postrouting", vec!["oifname eth0 counter drop".into()]),
    ];
    install(ctx, effect, name, &chains).await
}

pub fn await_packets(ctx: &ClusterContext, effect: &mut Effect) {
    let (cluster, key, nodes) = (ctx.cluster.clone(), effect.key(), effect.nodes.clone());
    effect.awaits_proof(move || {
        let (cluster, key, nodes) = (cluster.clone(), key.clone(), nodes.clone());
        async move { count_packets(&cluster, &key, &nodes).await }
    });
}

pub async fn count_packets(cluster: &Cluster, key: &str, nodes: &[NodeName]) -> Result<String> {
    let mut packets = 0;
    for node in nodes.iter().filter_map(|node| cluster.nodes.live(*node)) {
        let table = node.run_in_base("nft list table ip \"$1\"", &[key]).await?;
        let counted = table.split("counter packets ").skip(1);
        let on_node: usize = counted.filter_map(|rest| rest.split(' ').next()?.parse::<usize>().ok()).sum();
        ensure!(on_node > 0, "its rules counted no packet on {}", node.name);
        packets += on_node;
    }
    ensure!(packets > 0, "its rules counted no packet");
    Ok(format!("its rules counted {}", count(packets, "packet")))
}
