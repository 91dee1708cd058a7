//! The invariants on etcd's data, and the reading of the history that they share.

mod calls;
mod consistent;
mod leases;
mod linearizable;
mod register;
mod search;
#[cfg(test)]
mod tests;
mod watches;

use rollproof_core::component::Component;
use rollproof_core::history::Span;
use rollproof_core::node::{NodeName, Slot};

use super::Finding;

/// One cause can have thousands of effects.
const MOST_FINDINGS: usize = 5;

fn blame(node: NodeName, span: Span, what: String) -> Finding {
    Finding { span, what, culprit: Some(Slot::new(node, Component::Etcd)) }
}
