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

use super::Finding;
use crate::component::Component;
use crate::history::Span;
use crate::node::{NodeName, Slot};

/// One cause can have thousands of effects.
const MOST_FINDINGS: usize = 5;

fn blame(node: NodeName, span: Span, what: String) -> Finding {
    Finding { span, what, culprit: Some(Slot::new(node, Component::Etcd)) }
}
