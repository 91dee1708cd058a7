//! Kubernetes' version-skew policy, and etcd's rules for changing version.

use rollproof_core::catalogue::etcd_last_stop;
use rollproof_core::component::Component;
use rollproof_core::node::Slot;
use rollproof_core::text::count;
use rollproof_core::version::{Minor, Running};

use super::{Layout, LocalVersions};
use crate::spec::ControllersVia;

/// Whether an etcd cluster of this minor can be downgraded through its API.
pub fn etcd_can_leave(minor: Minor) -> bool {
    minor >= Minor(3, 6)
}

/// By how many minors a kubelet of this one may be older than an apiserver.
pub fn kubelet_may_lag(minor: Minor) -> u32 {
    if minor < Minor(1, 25) { 2 } else { 3 }
}

#[derive(Clone, Copy)]
pub struct Rules<'a> {
    pub via: ControllersVia,
    pub local: &'a LocalVersions,
    /// kubeadm changes etcd's minor from whatever patch it had.
    pub follows_kubeadm: bool,
    /// An `upgrade` in place asks etcd for a downgrade first. etcd lets no new member join during one.
    pub enables_downgrade: bool,
}

fn minors_ahead(a: Minor, b: Minor) -> i64 {
    i64::from(a.1) - i64::from(b.1)
}

impl<'a> Rules<'a> {
    fn known(self, layout: &'a Layout) -> impl Iterator<Item = (Slot, Running)> {
        layout.builds.iter().filter_map(move |(slot, build)| {
            let binary = self.local.of(slot.component.product()?, build)?.clone();
            Some((*slot, Running::new(binary, layout.compatibility_of(*slot).emulated)))
        })
    }

    /// The first rule that `layout` breaks.
    pub fn broken_by(self, layout: &'a Layout) -> Option<String> {
        let known: Vec<_> = self.known(layout).collect();
        known.iter().find_map(|(slot, version)| {
            if let Some(rule) = layout.compatibility_of(*slot).refusal(version) {
                return Some(format!("{slot} would run {version}, but {rule}"));
            }
            known.iter().find_map(|(other, other_version)| {
                let rule = self.broken_by_pair(layout, (*slot, version.minor()), (*other, other_version.minor()))?;
                Some(format!("{slot} would run {version} beside {other} at {other_version}, but {rule}"))
            })
        })
    }

    fn broken_by_pair(
        self,
        layout: &Layout,
        (slot, minor): (Slot, Minor),
        (other, other_minor): (Slot, Minor),
    ) -> Option<String> {
        use Component::*;
        let (behind, lag) = (minors_ahead(other_minor, minor), layout.compatibility_of(other).lag(other_minor));
        let may_lag = match (slot.component, other.component) {
            (Etcd, Etcd) | (Apiserver, Apiserver) => {
                return (behind > 1).then(|| "they must stay within one minor of each other".to_owned());
            }
            (ControllerManager | Scheduler, Apiserver) if self.via == ControllersVia::Balancer => lag,
            (ControllerManager | Scheduler, Apiserver) if slot.node == other.node => lag,
            (Kubelet, Apiserver) => lag + kubelet_may_lag(minor) - 1,
            _ => return None,
        };
        match behind {
            ..0 => Some("it must not be newer than an apiserver that it can reach".to_owned()),
            _ if behind > may_lag.into() => {
                Some(format!("it may be at most {} older", count(may_lag as usize, "minor")))
            }
            _ => None,
        }
    }

    /// The first rule that going from `before` to `after` breaks.
    pub fn broken_by_change(self, before: &'a Layout, after: &'a Layout) -> Option<String> {
        let known: Vec<_> = self.known(before).collect();
        let by_change = self.known(after).find_map(|(slot, new)| {
            // The oldest peer bounds a change. For etcd that is the cluster's version.
            let peers = known.iter().filter(|(peer, _)| peer.component == slot.component).map(|(_, version)| version);
            let oldest = peers.min_by_key(|version| (version.minor(), &version.binary))?;
            let old = known.iter().find(|(known, _)| *known == slot).map_or(oldest, |(_, old)| old);
            let may_go_back = self.enables_downgrade && etcd_can_leave(oldest.minor());
            let rule = match (slot.component, minors_ahead(new.minor(), old.minor())) {
                (Component::Apiserver | Component::Etcd, ..-1 | 2..) => "it must not skip a minor".to_owned(),
                (Component::Etcd, _) if new.minor() < oldest.minor() && !may_go_back => {
                    let unless =
                        if etcd_can_leave(oldest.minor()) { ", and can be downgraded only in place" } else { "" };
                    format!("etcd refuses to start below its cluster's version, {}{unless}", oldest.minor())
                }
                (Component::Etcd, 1) if !self.follows_kubeadm => {
                    format!("it must reach {} first", etcd_last_stop(old.minor()).filter(|stop| old.binary < *stop)?)
                }
                _ => return None,
            };
            Some(format!("{slot} would go from {old} to {new}, but {rule}"))
        });
        by_change.or_else(|| self.broken_by(after))
    }
}
