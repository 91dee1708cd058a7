//! Faults that drop, refuse or cut traffic.

use std::net::Ipv4Addr;

use anyhow::{Result, ensure};
use async_trait::async_trait;

use rollproof_core::node::NodeName;
use rollproof_core::text::{count, list};
use rollproof_core::value::{Share, Target};
use rollproof_scenario::fault::network::{Direction, DropPackets, Loss, Partition, Reject, Reset, Traffic};

use super::Inject;
use super::firewall::{self, Chain};
use crate::context::{ClusterContext, Effect};

/// As a filter of `ss`. From Docker 26 on, loopback has `::1` even on a network without IPv6.
const LOOPBACK: &str = "dst 127.0.0.0/8 or dst [::1]";

/// Whom a fault without `peers` spares, beside the node itself.
#[derive(Clone, Copy, PartialEq)]
pub enum Spared {
    Nobody,
    /// The other nodes of `node`, and the observers.
    OwnSide,
}

enum Peers {
    Only(Vec<Ipv4Addr>),
    AllBut(Vec<Ipv4Addr>),
}

/// nftables matches for one node.
pub struct Matches {
    pub node: NodeName,
    inbound: Vec<String>,
    outbound: Vec<String>,
}

impl Matches {
    pub fn inbound(&self, action: &str) -> Vec<String> {
        self.inbound.iter().map(|matches| format!("{matches} {action}")).collect()
    }

    pub fn outbound(&self, action: &str) -> Vec<String> {
        self.outbound.iter().map(|matches| format!("{matches} {action}")).collect()
    }
}

async fn peers_of(
    traffic: &Traffic,
    ctx: &ClusterContext,
    effect: &mut Effect,
    spared: Spared,
) -> Result<Vec<(NodeName, Peers)>> {
    effect.nodes = ctx.nodes(&traffic.node).await?;
    let cluster = &ctx.cluster;
    let addresses = |nodes: &[NodeName]| nodes.iter().map(|node| cluster.network.address(*node)).collect::<Vec<_>>();
    let (observers, nodes): (Vec<_>, Vec<_>) =
        traffic.peers.iter().cloned().partition(|peer| peer.value == Target::Observers);
    let mut named = addresses(&ctx.resolve(&nodes).await?);
    named.extend(observers.first().map(|_| cluster.network.observer_address()));
    // A node's traffic with itself, such as its apiserver's with its etcd, counts only if it is the one peer.
    let of_node = |node: &NodeName| match (&named[..], spared) {
        ([], Spared::Nobody) => Peers::AllBut(addresses(&[*node])),
        ([], Spared::OwnSide) => {
            Peers::AllBut([addresses(&effect.nodes), vec![cluster.network.observer_address()]].concat())
        }
        ([_], _) => Peers::Only(named.clone()),
        _ => Peers::Only(named.iter().copied().filter(|peer| *peer != cluster.network.address(*node)).collect()),
    };
    Ok(effect.nodes.iter().map(|node| (*node, of_node(node))).collect())
}

pub async fn matches_of(
    traffic: &Traffic,
    ctx: &ClusterContext,
    effect: &mut Effect,
    spared: Spared,
) -> Result<Vec<Matches>> {
    let ports = list(&traffic.ports);
    let services = match &traffic.ports[..] {
        [] => vec![String::new()],
        _ => vec![format!("tcp dport {{ {ports} }}"), format!("tcp sport {{ {ports} }}")],
    };
    let of_node = |(node, peers): (NodeName, Peers)| {
        let one_way = |device: &str, address: &str, unless: Direction| {
            let who = match &peers {
                Peers::Only(peers) => format!("ip {address} {{ {} }}", list(peers)),
                Peers::AllBut(spared) => format!("{device} eth0 ip {address} != {{ {} }}", list(spared)),
            };
            services.iter().filter(|_| traffic.direction != unless).map(|service| format!("{who} {service}")).collect()
        };
        let (inbound, outbound) =
            (one_way("iifname", "saddr", Direction::Out), one_way("oifname", "daddr", Direction::In));
        Matches { node, inbound, outbound }
    };
    Ok(peers_of(traffic, ctx, effect, spared).await?.into_iter().map(of_node).collect())
}

async fn drop_packets(
    traffic: &Traffic,
    ctx: &ClusterContext,
    effect: &mut Effect,
    spared: Spared,
    which: &str,
) -> Result<()> {
    let action = format!("{which} counter drop");
    for matches in matches_of(traffic, ctx, effect, spared).await? {
        let chains = [
            Chain::filter("prerouting", matches.inbound(&action)),
            Chain::filter("postrouting", matches.outbound(&action)),
        ];
        firewall::install(ctx, effect, matches.node, &chains).await?;
    }
    firewall::await_packets(ctx, effect);
    Ok(())
}

#[async_trait(?Send)]
impl Inject for Partition {
    async fn inject(&self, ctx: &ClusterContext, effect: &mut Effect) -> Result<()> {
        drop_packets(&self.0, ctx, effect, Spared::OwnSide, "").await
    }
}

#[async_trait(?Send)]
impl Inject for DropPackets {
    async fn inject(&self, ctx: &ClusterContext, effect: &mut Effect) -> Result<()> {
        drop_packets(&self.0, ctx, effect, Spared::Nobody, "").await
    }
}

#[async_trait(?Send)]
impl Inject for Loss {
    async fn inject(&self, ctx: &ClusterContext, effect: &mut Effect) -> Result<()> {
        let some = format!("numgen random mod {} offset 1 <= {}", Share::WHOLE, self.share.parts());
        drop_packets(&self.traffic, ctx, effect, Spared::Nobody, &some).await
    }
}

#[async_trait(?Send)]
impl Inject for Reject {
    async fn inject(&self, ctx: &ClusterContext, effect: &mut Effect) -> Result<()> {
        const ACTION: &str = "meta l4proto tcp counter reject with tcp reset";
        // The resets themselves must get through.
        let chain =
            |hook, rules| Chain::filter(hook, [vec!["tcp flags & rst == rst accept".to_owned()], rules].concat());
        for matches in matches_of(&self.0, ctx, effect, Spared::Nobody).await? {
            let chains = [chain("input", matches.inbound(ACTION)), chain("output", matches.outbound(ACTION))];
            firewall::install(ctx, effect, matches.node, &chains).await?;
        }
        firewall::await_packets(ctx, effect);
        Ok(())
    }
}

#[async_trait(?Send)]
impl Inject for Reset {
    async fn inject(&self, ctx: &ClusterContext, effect: &mut Effect) -> Result<()> {
        let any = |terms: Vec<String>| format!("( {} )", terms.join(" or "));
        let to_any = |peers: &[Ipv4Addr]| any(peers.iter().map(|peer| format!("dst {peer}")).collect());
        let ports: Vec<_> = self.0.ports.iter().map(|port| format!("sport = :{port} or dport = :{port}")).collect();
        let service = if ports.is_empty() { String::new() } else { format!(" and {}", any(ports)) };
        let mut reset = 0;
        for (node, peers) in peers_of(&self.0, ctx, effect, Spared::Nobody).await? {
            let who = match peers {
                // Its connections to itself include those on loopback, such as an apiserver's own.
                Peers::Only(peers) if peers == [ctx.cluster.network.address(node)] => {
                    any(vec![to_any(&peers), LOOPBACK.into()])
                }
                Peers::Only(peers) => to_any(&peers),
                Peers::AllBut(spared) => format!("not {}", any(vec![to_any(&spared), LOOPBACK.into()])),
            };
            // It lists the sockets that the kernel did destroy.
            let destroy = "ss --kill --no-header --tcp --numeric state established \"$1\" 2>/dev/null";
            reset += ctx.cluster.nodes.get(node)?.run_in_base(destroy, &[&(who + &service)]).await?.lines().count();
        }
        ensure!(reset > 0, "no such connection was open");
        effect.proved(format!("the kernel destroyed {}", count(reset, "socket")));
        Ok(())
    }
}
