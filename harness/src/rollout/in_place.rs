//! Upgrades one node where it stands, as a careful operator would.

use futures::future::try_join_all;

use super::{Progress, Rollout, blame};
use crate::component::Component;
use crate::history::Phase;
use crate::node::{NodeName, Slot};
use crate::plan::Move;

/// Each group needs the one before it, so they start in this order and stop in the reverse.
const TIERS: [&[Component]; 3] = [&[Component::Etcd], &[Component::Apiserver], &Component::ELECTING];

impl Rollout<'_> {
    pub(super) async fn in_place(&self, next: &Move) -> Progress {
        let node = next.node;
        let restarting = |tier: &&[Component]| {
            let slots: Vec<_> =
                tier.iter().filter(|one| next.restarts.contains(one)).map(|one| Slot::new(node, *one)).collect();
            (!slots.is_empty()).then_some(slots)
        };
        let tiers: Vec<_> = TIERS.iter().filter_map(restarting).collect();
        let serves_api = next.restarts.contains(&Component::Apiserver);
        let balancer = self.cluster.balancer();
        let haproxy = Slot::new(NodeName::Balancer, Component::Haproxy);

        if serves_api && self.upgrade.drain_balancer {
            self.insist(haproxy, &format!("drain {node}"), || balancer.drain(node)).await?;
        }
        self.reach(node, Phase::Drained).await;
        for tier in tiers.iter().rev() {
            try_join_all(tier.iter().map(|slot| self.stop(*slot))).await?;
        }
        self.reach(node, Phase::Stopped).await;

        next.slots().for_each(|(slot, build)| self.cluster.install(slot, build.clone()));
        for (index, tier) in tiers.iter().enumerate() {
            for slot in tier {
                self.cluster.start(*slot).await.map_err(blame(*slot))?;
            }
            if index == 0 {
                self.reach(node, Phase::Started).await;
            }
            self.all_ready(tier.iter().copied()).await?;
        }
        if serves_api {
            self.insist(haproxy, &format!("put {node} back"), || balancer.restore(node)).await?;
            self.in_balancer(node).await?;
        }
        self.reach(node, Phase::Ready).await;
        Ok(())
    }

    async fn stop(&self, slot: Slot) -> Progress {
        if slot.component == Component::Etcd {
            self.insist(slot, "move etcd's leadership", || self.cluster.move_etcd_leader_from(slot.node)).await?;
            self.reach(slot.node, Phase::LeadershipMoved).await;
        }
        self.cluster.stop(slot, self.upgrade.stop_timeout.0).await.map_err(blame(slot))
    }
}
