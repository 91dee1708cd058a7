//! The `upgrade` step where a real provider performs it. rollproof asks, passes the phases on, and waits.

use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};

use rollproof_cluster::cluster::Cluster;
use rollproof_cluster::management::{Announcement, Management, Pool};
use rollproof_core::component::Component;
use rollproof_core::history::{Event, Goal, MachineChange, Phase, Stall};
use rollproof_core::node::{NodeName, Slot};
use rollproof_core::text::{cause, seconds};
use rollproof_core::version::{Build, Version};
use rollproof_scenario::plan::{LocalVersions, Move};
use rollproof_scenario::step::Upgrade;

use super::upgrade::moves_of;
use super::{Rollout, RolloutResult};
use crate::context::{RolloutPerformer, StepContext};

const POLL: Duration = Duration::from_secs(1);

pub struct ProviderRollouts;

#[async_trait(?Send)]
impl RolloutPerformer for ProviderRollouts {
    async fn upgrade(&self, ctx: &StepContext, upgrade: &Upgrade) -> Result<Option<Stall>> {
        let ctx = ctx.on_cluster()?;
        let (cluster, rollout) = (&*ctx.cluster, Rollout::new(&ctx, upgrade.pace));
        let (management, passes) =
            (cluster.management()?, passes(&moves_of(upgrade, cluster, &LocalVersions::default())?));
        let work = async {
            let mut announcements = management.listen();
            for (pool, version) in &passes {
                let outdated = rollout.ask(management, *pool, version, upgrade).await?;
                rollout.follow(management, &mut announcements, *pool, version, outdated).await?;
            }
            Ok(())
        };
        Ok(rollout.run_recorded_with(|| goals(cluster, passes.last().map(|(_, version)| version)), work).await)
    }
}

/// Of the plan, only the versions and the order of the pools are the scenario's to choose.
fn passes(moves: &[Move]) -> Vec<(Pool, Version)> {
    let pass = |next: &Move| {
        let build = next.builds.get(&Component::Apiserver).or(next.builds.get(&Component::Kubelet))?;
        Some((pool_of(next.node), build.release()?.clone()))
    };
    let mut passes: Vec<_> = moves.iter().filter_map(pass).collect();
    passes.dedup();
    passes
}

fn pool_of(node: NodeName) -> Pool {
    if node.runs(Component::Apiserver) { Pool::ControlPlane } else { Pool::Workers }
}

fn nodes_of(pool: Pool, cluster: &Cluster) -> Vec<NodeName> {
    cluster.nodes.names().into_iter().filter(|node| node.is_kubernetes_node() && pool_of(*node) == pool).collect()
}

fn goals(cluster: &Cluster, version: Option<&Version>) -> Vec<Goal> {
    let slots = cluster.nodes.slots().into_iter().filter(|slot| slot.component.product().is_some());
    let report =
        |slot| cluster.expected_report(slot, &Build::Release(version?.clone()), cluster.compatibility(slot)).ok()?;
    slots.map(|slot| Goal { slot, version: report(slot).filter(|_| slot.component != Component::Etcd) }).collect()
}

impl Rollout<'_> {
    /// Returns the nodes that are to go.
    async fn ask(
        &self,
        management: &Management,
        pool: Pool,
        version: &Version,
        upgrade: &Upgrade,
    ) -> Result<Vec<NodeName>, Stall> {
        let (cluster, outdated) = (self.cluster, nodes_of(pool, self.cluster));
        let is_at = |node: &NodeName| {
            cluster.builds.version(Slot::new(*node, Component::Kubelet)).is_ok_and(|it| it == *version)
        };
        outdated.iter().for_each(|node| cluster.recorder.record(Event::Machine(MachineChange::Outdated(*node))));
        let (is_same, max_surge) = (outdated.iter().any(is_at), upgrade.max_surge.map(|surge| *surge));
        match management.ask_for_rollout(pool, version, is_same, max_surge, self.pace.timeout.0).await {
            Ok(()) => Ok(outdated),
            Err(error) => {
                Err(Stall { slot: None, why: format!("the provider did not take {version}: {}", cause(&error)) })
            }
        }
    }

    /// A provider has no deadline of its own, so it has stalled when no phase comes for as long as one may take.
    async fn follow(
        &self,
        management: &Management,
        announcements: &mut mpsc::UnboundedReceiver<Announcement>,
        pool: Pool,
        version: &Version,
        outdated: Vec<NodeName>,
    ) -> RolloutResult {
        // The nodes whose last phase is yet to come.
        let (limit, mut made, mut open) = (self.pace.timeout.0, 0, outdated.clone());
        let mut deadline = Instant::now() + limit;
        loop {
            let look = async {
                sleep(POLL).await;
                management.unfinished(pool, version, &outdated).await
            };
            let unfinished = tokio::select! {
                biased;
                Some((node, phase, _held)) = announcements.recv() => {
                    self.reach(node, phase).await;
                    made += usize::from(phase == Phase::Provisioned);
                    open.retain(|other| *other != node);
                    open.extend((!matches!(phase, Phase::Ready | Phase::Deleted)).then_some(node));
                    // One that replaces its own new machines would go on for ever.
                    if made <= 2 * outdated.len() {
                        deadline = Instant::now() + limit;
                    }
                    continue;
                }
                unfinished = look => unfinished,
            };
            let stall = match (unfinished, open.first()) {
                (None, None) => return Ok(()),
                (Some(failed), _) if failed.is_final => return Err(Stall { slot: Some(failed.slot), why: failed.why }),
                (Some(unfinished), _) => Stall { slot: Some(unfinished.slot), why: unfinished.why },
                (None, Some(node)) => {
                    Stall { slot: None, why: format!("it says that it is done, and is not with {node}") }
                }
            };
            if Instant::now() > deadline {
                return Err(Stall {
                    why: format!("the provider got no further in {}: {}", seconds(limit), stall.why),
                    ..stall
                });
            }
        }
    }
}
