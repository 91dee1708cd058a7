//! What a rollout does around the moves that take etcd back a minor.

use std::cell::Cell;

use rollproof_core::component::Component;
use rollproof_core::history::{Event, Stall};
use rollproof_core::node::{NodeName, Slot};
use rollproof_core::version::{Build, Minor};
use rollproof_scenario::plan::{Layout, Move, etcd_can_leave};

use super::{Rollout, RolloutResult};

impl Rollout<'_> {
    fn etcd_minor(&self, build: &Build) -> Option<Minor> {
        self.cluster.builds.binaries.version(Component::Etcd, build).ok().map(|version| version.minor())
    }

    /// Returns whether etcd will take the member that `next` starts.
    pub(super) async fn prepare_etcd(&self, next: &Move) -> Result<bool, Stall> {
        let slot = Slot::new(next.node, Component::Etcd);
        let now = self.cluster.builds.version(slot).ok().map(|version| version.minor());
        let target = next.builds.get(&Component::Etcd).and_then(|build| self.etcd_minor(build));
        let Some(target) = target.filter(|target| Some(*target) < now) else { return Ok(true) };
        let is_admitted = Cell::new(false);
        let admit = || async { self.cluster.etcd.admit(target).await.map(|answer| is_admitted.set(answer)) };
        self.retry(slot, &format!("prepare etcd's downgrade to {target}"), admit).await?;
        Ok(is_admitted.get())
    }

    /// Waits for the end of a downgrade that all members have been through since `before`.
    pub(super) async fn conclude_etcd(&self, before: &Layout) -> RolloutResult {
        let members = |layout: &Layout| -> Vec<(Minor, NodeName)> {
            let builds = layout.builds.iter().filter(|(slot, _)| slot.component == Component::Etcd);
            builds.filter_map(|(slot, build)| Some((self.etcd_minor(build)?, slot.node))).collect()
        };
        match (members(before).into_iter().max(), members(&self.cluster.builds.layout()).into_iter().max()) {
            (Some((was, _)), Some((is, node))) if is < was && etcd_can_leave(was) => {
                let ended = || self.cluster.etcd.check_downgrade_ended(is);
                self.retry(Slot::new(node, Component::Etcd), "see etcd's downgrade end", ended).await
            }
            _ => Ok(()),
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
