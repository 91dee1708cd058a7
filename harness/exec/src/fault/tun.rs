//! `delay` and `drop-on`: packets are routed through a TUN device of the node's agent.

use anyhow::{Result, bail};
use async_trait::async_trait;

use rollproof_agent::protocol::{AgentRequest, Treatment};
use rollproof_cluster::node::shell_in_base;
use rollproof_scenario::fault::network::Traffic;
use rollproof_scenario::fault::tun::{Delay, DropOn};

use super::Inject;
use super::firewall::{self, Chain};
use super::network::{Spared, matches_of};
use crate::context::{ClusterContext, Effect};

/// The rule for the node's own addresses moves behind ours, or incoming packets would be delivered at once.
const ROUTE: &str = "ip rule add pref 100 table local 2>/dev/null || true
    ip rule del pref 0 2>/dev/null || true
    ip route add default dev \"$1\" table \"$2\"
    ip rule add pref 10 fwmark \"$2\" table \"$2\"";

const UNROUTE: &str = "ip rule del fwmark \"$1\" 2>/dev/null || true";

/// Above the kernel's own tables.
const FIRST_TABLE: u32 = 1000;

#[async_trait(?Send)]
impl Inject for Delay {
    async fn inject(&self, ctx: &ClusterContext, effect: &mut Effect) -> Result<()> {
        divert(&self.traffic, Treatment::Delay(self.by.0), ctx, effect).await?;
        firewall::await_packets(ctx, effect);
        Ok(())
    }
}

#[async_trait(?Send)]
impl Inject for DropOn {
    async fn inject(&self, ctx: &ClusterContext, effect: &mut Effect) -> Result<()> {
        let log = format!("/run/{}.caught", effect.key());
        divert(&self.traffic, Treatment::DropFrom { bytes: self.bytes()?, log: log.clone() }, ctx, effect).await?;
        let (cluster, nodes) = (ctx.cluster.clone(), effect.nodes.clone());
        effect.awaits_proof(move || {
            let (cluster, nodes, log) = (cluster.clone(), nodes.clone(), log.clone());
            async move {
                for node in nodes.into_iter().filter_map(|node| cluster.nodes.live(node)) {
                    if let Some(connection) = node.run_in_base("cat \"$1\"", &[&log]).await?.lines().next() {
                        return Ok(format!("the bytes came {connection}, and were dropped"));
                    }
                }
                bail!("no connection carried the bytes")
            }
        });
        Ok(())
    }
}

async fn divert(traffic: &Traffic, treatment: Treatment, ctx: &ClusterContext, effect: &mut Effect) -> Result<()> {
    let (key, table) = (effect.key(), (FIRST_TABLE + effect.number).to_string());
    let mark = format!("counter meta mark set {table}");
    for matches in matches_of(traffic, ctx, effect, Spared::Nobody).await? {
        let node = ctx.cluster.nodes.get(matches.node)?;
        let requests = [
            AgentRequest::Divert { name: key.clone(), treatment: Some(treatment.clone()) },
            shell_in_base(ROUTE, &[&key, &table]),
        ];
        let undo = [shell_in_base(UNROUTE, &[&table]), AgentRequest::Divert { name: key.clone(), treatment: None }];
        let (owner, undo_key) = (node.clone(), key.clone());
        effect.undone_by(async move { owner.cancel_persistent(&undo_key, undo).await });
        for request in requests {
            node.request_persistent(&key, request).await?;
        }
        // Packets that come back from the device must not be routed into it again.
        let inbound = [vec!["iifname != eth0 accept".to_owned()], matches.inbound(&mark)].concat();
        let chains = [Chain::filter("prerouting", inbound), Chain::reroute(matches.outbound(&mark))];
        firewall::install(ctx, effect, matches.node, &chains).await?;
    }
    Ok(())
}
