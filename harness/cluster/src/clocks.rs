//! Sets each component's wall clock.

use std::sync::Arc;
use std::time::SystemTime;

use anyhow::Result;
use parking_lot::Mutex;

use rollproof_agent::clock::{self, Shift};
use rollproof_core::component::Component;
use rollproof_core::node::{NodeName, Slot};
use rollproof_scenario::spec::ClusterSpec;

use crate::node::Nodes;

/// A fault's change to some clocks. An empty list means all, and those that are yet to come.
#[derive(Clone)]
pub struct ClockChange {
    pub key: String,
    pub nodes: Vec<NodeName>,
    pub components: Vec<Component>,
    pub shift: Shift,
}

impl ClockChange {
    pub fn reaches(&self, slot: Slot) -> bool {
        (self.nodes.is_empty() || self.nodes.contains(&slot.node))
            && (self.components.is_empty() || self.components.contains(&slot.component))
    }
}

pub struct Clocks {
    changes: Mutex<Vec<ClockChange>>,
    spec: Arc<ClusterSpec>,
    nodes: Arc<Nodes>,
    /// The command that runs this program in a node. `None` in a scenario with no clock fault.
    launcher: Option<Vec<String>>,
}

impl Clocks {
    pub(crate) fn new(spec: Arc<ClusterSpec>, nodes: Arc<Nodes>, launcher: Option<Vec<String>>) -> Self {
        Self { changes: Mutex::default(), spec, nodes, launcher }
    }

    /// What goes before the command of `slot`. Without a clock fault in the scenario, nothing.
    pub(crate) fn launcher_of(&self, slot: Slot) -> Vec<String> {
        match self.launcher.as_deref().filter(|_| self.spec.has_movable_clock(slot)) {
            Some(launcher) => {
                [launcher, &["with-clock".into(), clock::shift_path(slot.component), "--".into()]].concat()
            }
            None => Vec::new(),
        }
    }

    /// The sum of all changes but the one under the key `except`.
    pub fn shift_of(&self, slot: Slot, except: Option<&str>) -> Shift {
        let changes = self.changes.lock();
        let applicable = changes.iter().filter(|change| change.reaches(slot) && Some(&*change.key) != except);
        applicable.fold(Shift::default(), |sum, change| sum.plus(change.shift))
    }

    pub fn time_of(&self, slot: Slot) -> SystemTime {
        self.shift_of(slot, None).apply(SystemTime::now())
    }

    pub(crate) async fn set(&self, slot: Slot) -> Result<()> {
        if self.launcher_of(slot).is_empty() {
            return Ok(());
        }
        self.nodes.get(slot.node)?.set_clock(slot.component, self.shift_of(slot, None)).await
    }

    pub async fn change(&self, change: ClockChange) -> Result<()> {
        self.changes.lock().push(change);
        self.set_all().await
    }

    pub async fn restore(&self, key: &str) -> Result<()> {
        self.changes.lock().retain(|change| change.key != key);
        self.set_all().await
    }

    async fn set_all(&self) -> Result<()> {
        futures::future::try_join_all(self.nodes.slots().into_iter().map(|slot| self.set(slot))).await.map(drop)
    }
}
