//! `remove-bootstrap`: the bootstrap node goes for good, with given clients connected to it.

use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;

use rollproof_agent::wait::until;
use rollproof_core::node::Slot;
use rollproof_scenario::fault::bootstrap::{Manner, NODE, Remove};

use super::connect::{connect, proof};
use super::process::slots_of;
use super::{Inject, firewall};
use crate::context::{ClusterContext, Effect};

const GRACE: Duration = Duration::from_secs(15);

/// The balancer checks each backend every second.
const FIRST_PACKET: Duration = Duration::from_secs(10);

#[async_trait(?Send)]
impl Inject for Remove {
    async fn inject(&self, ctx: &ClusterContext, effect: &mut Effect) -> Result<()> {
        let (cluster, mut clients) = (&ctx.cluster, Vec::<Slot>::new());
        for named in &self.clients {
            clients.extend(slots_of(named, ctx, effect).await?);
        }
        effect.nodes = vec![NODE];
        ctx.acts_on(&[NODE]);
        for client in &clients {
            connect(cluster, &effect.key(), *client, NODE).await?;
        }
        // Nothing can connect to a node that has vanished, so what is connected afterwards was so at that moment.
        if self.how == Manner::Vanish {
            firewall::isolate(ctx, effect, NODE).await?;
        }
        for client in clients {
            effect.proved(proof(cluster, client, NODE).await?);
        }
        if self.how == Manner::Vanish {
            let key = effect.key();
            effect.proved(until(FIRST_PACKET, || firewall::count_packets(cluster, &key, &[NODE])).await?);
            return cluster.abandon_node(NODE).await;
        }
        for slot in NODE.slots().collect::<Vec<_>>().into_iter().rev() {
            cluster.stop(slot, GRACE).await?;
        }
        cluster.balancer.remove(NODE).await?;
        cluster.or_abort_run(cluster.delete_node(NODE).await).await;
        effect.proved("the bootstrap node has been stopped and deleted");
        Ok(())
    }
}
