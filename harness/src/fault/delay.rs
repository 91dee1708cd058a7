//! `delay`: packets take a detour through a device of the node's agent, which needs no netem in the kernel.

use anyhow::Result;
use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::firewall::{self, Chain};
use super::network::{Spared, Traffic};
use super::{Effect, Fault};
use crate::agent::protocol::Order;
use crate::cluster::shell;
use crate::engine::Power;
use crate::plan::Walk;
use crate::step::Cue;
use crate::value::Period;

const MAKE_DEVICE_FILE: &str = "mkdir -p /dev/net; [ -e /dev/net/tun ] || mknod /dev/net/tun c 10 200";
/// The rule for the node's own addresses moves behind ours, or incoming packets would be delivered at once.
const ROUTE: &str = "ip rule add pref 100 table local 2>/dev/null || true
    ip rule del pref 0 2>/dev/null || true
    ip route add default dev \"$1\" table \"$2\"
    ip rule add pref 10 fwmark \"$2\" table \"$2\"";
const UNROUTE: &str = "ip rule del fwmark \"$1\" 2>/dev/null || true";
/// Above the kernel's own tables.
const FIRST_TABLE: u32 = 1000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Delay {
    #[serde(rename = "<rest>")]
    traffic: Traffic,
    /// In each direction.
    #[serde(deserialize_with = "Period::positive")]
    by: Period,
}

#[async_trait(?Send)]
impl Fault for Delay {
    fn review(&self, walk: &mut Walk) {
        self.traffic.review(walk);
        walk.needs.powers.insert(Power::Detour);
    }

    async fn inject(&self, cue: &Cue, effect: &mut Effect) -> Result<()> {
        let (key, table) = (effect.key(), (FIRST_TABLE + effect.number).to_string());
        let mark = format!("counter meta mark set {table}");
        for matches in self.traffic.matches(cue, effect, Spared::Nobody).await? {
            let node = cue.cluster.node(matches.node)?;
            let orders = [
                shell(MAKE_DEVICE_FILE, &[]),
                Order::Delay { name: key.clone(), by: Some(self.by.0) },
                shell(ROUTE, &[&key, &table]),
            ];
            let undo = [shell(UNROUTE, &[&table]), Order::Delay { name: key.clone(), by: None }];
            let (owner, own_key) = (node.clone(), key.clone());
            effect.undone_by(async move { owner.withdraw(&own_key, undo).await });
            for order in orders {
                node.stand(&key, order).await?;
            }
            // What comes back from a detour takes no second one.
            let inbound = [vec!["iifname != eth0 accept".to_owned()], matches.inbound(&mark)].concat();
            let chains = [Chain::filter("prerouting", inbound), Chain::reroute(matches.outbound(&mark))];
            firewall::install(cue, effect, matches.node, &chains).await?;
        }
        firewall::await_packets(cue, effect);
        Ok(())
    }
}
