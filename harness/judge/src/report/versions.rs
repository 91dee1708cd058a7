//! Every version that a run passed through.

use std::fmt;

use indexmap::IndexSet;
use serde::Serialize;

use rollproof_core::history::{Event, Record};
use rollproof_core::node::Slot;
use rollproof_core::text::list;
use rollproof_core::version::{Product, Running};

/// Each in the order of its first start.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Versions {
    kubernetes: IndexSet<Running>,
    etcd: IndexSet<Running>,
}

impl Versions {
    pub fn of(records: &[Record]) -> Self {
        let (mut versions, mut last_polled) = (Self::default(), None);
        for record in records {
            match &record.event {
                Event::Launched(launched) => versions.add(launched.slot, launched.version.as_ref()),
                Event::Health(health) => versions.add_reported(health.slot, health.version.as_ref()),
                // The etcd of a node image is known only from what it says.
                Event::EtcdStatus(poll) => {
                    let said = poll.answer.ok().map(|status| &status.version).filter(|said| last_polled != Some(*said));
                    versions.etcd.extend(said.and_then(|said| said.to_string().parse::<Running>().ok()));
                    last_polled = said.or(last_polled);
                }
                _ => {}
            }
        }
        versions
    }

    fn of_product(&mut self, slot: Slot) -> Option<&mut IndexSet<Running>> {
        slot.component
            .product()
            .map(|product| if product == Product::Etcd { &mut self.etcd } else { &mut self.kubernetes })
    }

    fn add(&mut self, slot: Slot, version: Option<&Running>) {
        self.of_product(slot).into_iter().for_each(|known| known.extend(version.cloned()));
    }

    /// A controller does not say what it emulates, so a binary that is known adds nothing.
    fn add_reported(&mut self, slot: Slot, version: Option<&Running>) {
        let is_known =
            |version: &&Running| !version.emulates() && self.kubernetes.iter().any(|it| it.binary == version.binary);
        let is_silent = slot.component != rollproof_core::component::Component::Apiserver;
        let new = version.filter(|version| !(is_silent && is_known(version)));
        self.add(slot, new);
    }

    pub fn is_empty(&self) -> bool {
        self.kubernetes.is_empty() && self.etcd.is_empty()
    }
}

/// Such as `Ran Kubernetes 1.33.4, 1.34.3 and etcd 3.5.21, 3.6.5.`
impl fmt::Display for Versions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let products = [(Product::Kubernetes, &self.kubernetes), (Product::Etcd, &self.etcd)].into_iter();
        let parts =
            products.filter(|(_, all)| !all.is_empty()).map(|(product, all)| format!("{product} {}", list(all)));
        write!(f, "Ran {}.", parts.collect::<Vec<_>>().join(" and "))
    }
}
