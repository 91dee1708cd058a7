//! What a rollout does around the moves that take etcd to another minor, so that the cluster's version follows.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::time::Duration;

use rollproof_agent::wait::until;
use rollproof_core::component::Component;
use rollproof_core::history::{Event, Stall};
use rollproof_core::node::Slot;
use rollproof_core::version::{Build, Minor};
use rollproof_scenario::plan::{Layout, Move, etcd_can_leave};

use super::{Rollout, RolloutResult};

/// Past this, no member is up to be asked, and the older binary may be what brings one up.
const SILENCE: Duration = Duration::from_secs(5);

impl Rollout<'_> {
    fn etcd_minor(&self, build: &Build) -> Option<Minor> {
        self.cluster.builds.binaries.version(Component::Etcd, build).ok().map(|version| version.minor())
    }

    /// Of the members whose etcd is the scenario's to choose.
    fn etcd_minors(&self, layout: &Layout) -> BTreeSet<Minor> {
        let is_ours = |slot: &Slot| slot.component == Component::Etcd && !self.cluster.spec.has_node_image(slot.node);
        layout.builds.iter().filter(|(slot, _)| is_ours(slot)).filter_map(|(_, build)| self.etcd_minor(build)).collect()
    }

    fn common_etcd_minor(&self) -> Option<Minor> {
        let minors = self.etcd_minors(&self.cluster.builds.layout());
        minors.first().copied().filter(|_| minors.len() == 1)
    }

    async fn raise_etcd(&self, slot: Slot, minor: Minor) -> RolloutResult {
        self.retry(slot, &format!("see etcd's cluster version reach {minor}"), || self.cluster.etcd.raise_to(minor))
            .await
    }

    /// Returns whether etcd will take the member that `next` starts.
    pub(super) async fn prepare_etcd(&self, next: &Move) -> Result<bool, Stall> {
        let (slot, etcd) = (Slot::new(next.node, Component::Etcd), &self.cluster.etcd);
        let now = self.cluster.builds.version(slot).ok().map(|version| version.minor());
        let target = next.builds.get(&Component::Etcd).and_then(|build| self.etcd_minor(build));
        let Some((now, target)) = now.zip(target).filter(|(now, target)| now != target) else { return Ok(true) };
        if target > now {
            // From 3.6 on, a member reads only the storage of its own minor and the one before.
            let is_first = etcd_can_leave(now) && self.common_etcd_minor() == Some(now);
            return if is_first { self.raise_etcd(slot, now).await.map(|()| true) } else { Ok(true) };
        }
        if next.successor.is_some() || until(SILENCE, || etcd.check_any_answers()).await.is_err() {
            return Ok(true);
        }
        let is_admitted = Cell::new(false);
        let admit = || async { etcd.admit(target).await.map(|answer| is_admitted.set(answer)) };
        self.retry(slot, &format!("prepare etcd's downgrade to {target}"), admit).await?;
        Ok(is_admitted.get())
    }

    /// Once all members run one minor, no downgrade stays enabled: it has ended if they went back since `before`, and is
    /// cancelled if they did not.
    pub(super) async fn conclude_etcd(&self, before: &Layout) -> RolloutResult {
        let (etcd, member) = (&self.cluster.etcd, self.cluster.nodes.with(Component::Etcd).first().copied());
        let Some((minor, node)) = self.common_etcd_minor().zip(member) else { return Ok(()) };
        let slot = Slot::new(node, Component::Etcd);
        if self.etcd_minors(before).last().is_some_and(|was| minor < *was && etcd_can_leave(*was)) {
            self.retry(slot, "see etcd's downgrade end", || etcd.check_downgrade_ended(minor)).await
        } else if etcd_can_leave(minor) && etcd.is_downgrading().await {
            self.raise_etcd(slot, minor).await
        } else {
            Ok(())
        }
    }

    /// `back`, without a version of etcd that could not start any more. kubeadm too leaves such an etcd as it is.
    pub(super) async fn as_far_as_etcd_allows(&self, mut back: Move) -> Result<Move, Stall> {
        if !self.prepare_etcd(&back).await?
            && let Some(build) = back.builds.remove(&Component::Etcd)
        {
            let notice = format!("The rollback left etcd as it was, since its cluster cannot go back to {build}.");
            self.cluster.recorder.record_sparingly("etcd stays", (), |_| Event::Notice(notice));
        }
        Ok(back)
    }
}
