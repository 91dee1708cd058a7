//! `remove-bootstrap`: the bootstrap node goes for good, with given clients connected to it.

use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::connect::{connect, proof, review_clients};
use super::process::Processes;
use super::{Effect, Fault, Lasting, firewall};
use crate::engine::Power;
use crate::node::{NodeName, Slot};
use crate::plan::Walk;
use crate::step::Cue;
use crate::wait::until;

const NODE: NodeName = NodeName::Bootstrap;
const GRACE: Duration = Duration::from_secs(15);
/// The balancer checks each backend every second.
const FIRST_PACKET: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename = "<short>", deny_unknown_fields, default)]
#[schemars(rename = "Remove", extend("x-short" = true))]
pub struct Remove {
    how: Manner,
    clients: Vec<Processes>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Manner {
    #[default]
    Cleanly,
    Vanish,
}

#[async_trait(?Send)]
impl Fault for Remove {
    fn review(&self, walk: &mut Walk) {
        walk.node(NODE, walk.here);
        if !walk.has_handed_over {
            walk.miss(walk.here, "the bootstrap node has not handed over", "put a `hand-over` step first");
        }
        self.clients.iter().for_each(|clients| review_clients(clients, walk));
        walk.needs.powers.extend((self.how == Manner::Vanish).then_some(Power::Firewall));
        walk.layout.remove(NODE);
    }

    fn lasting(&self) -> Lasting {
        Lasting::Irreversible
    }

    async fn inject(&self, cue: &Cue, effect: &mut Effect) -> Result<()> {
        let (cluster, mut clients) = (&cue.cluster, Vec::<Slot>::new());
        for named in &self.clients {
            clients.extend(named.slots(cue, effect).await?);
        }
        effect.nodes = vec![NODE];
        cue.acts_on(&[NODE]);
        for client in &clients {
            connect(cluster, &effect.key(), *client, NODE).await?;
        }
        // Nothing can connect to a node that has vanished, so what is connected afterwards was so at that moment.
        if self.how == Manner::Vanish {
            firewall::isolate(cue, effect, NODE).await?;
        }
        for client in clients {
            effect.proved(proof(cluster, client, NODE).await?);
        }
        if self.how == Manner::Vanish {
            let key = effect.key();
            effect.proved(until(FIRST_PACKET, || firewall::count_packets(cluster, &key, &[NODE])).await?);
            return cluster.forsake(NODE).await;
        }
        for slot in NODE.slots().collect::<Vec<_>>().into_iter().rev() {
            cluster.stop(slot, GRACE).await?;
        }
        cluster.balancer().remove(NODE).await?;
        cluster.or_abandon(cluster.delete_node(NODE).await).await;
        effect.proved("the bootstrap node has been stopped and deleted");
        Ok(())
    }
}
