//! Sets each component's clocks.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use parking_lot::Mutex;

use rollproof_agent::clock::{self, Shift};
use rollproof_core::component::Component;
use rollproof_core::node::{NodeName, Slot};
use rollproof_scenario::spec::ClusterSpec;
use rollproof_scenario::validate::Needs;

use crate::node::Nodes;
use crate::recorder::Recorder;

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
    recorder: Recorder,
    /// The command that runs this program in a node.
    agent: Vec<String>,
    has_faults: bool,
    is_sped_up: bool,
}

impl Clocks {
    pub(crate) fn new(
        spec: Arc<ClusterSpec>,
        nodes: Arc<Nodes>,
        recorder: Recorder,
        agent: Vec<String>,
        needs: &Needs,
    ) -> Self {
        let (has_faults, is_sped_up) = (needs.clocks, needs.speed.is_some());
        Self { changes: Mutex::default(), spec, nodes, recorder, agent, has_faults, is_sped_up }
    }

    fn skips(&self, slot: Slot) -> bool {
        self.is_sped_up && self.spec.can_be_sped_up(slot)
    }

    /// What goes before the command of `slot`. Unless the scenario moves its clock, nothing.
    pub(crate) fn launcher_of(&self, slot: Slot) -> Vec<String> {
        let is_moved = self.skips(slot) || (self.has_faults && self.spec.has_movable_clock(slot));
        match Some(&self.agent[..]).filter(|_| is_moved) {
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
            + if self.skips(slot) { self.recorder.skipped() } else { Duration::ZERO }
    }

    /// Moves the run's clock and the components' forward together, and returns when every node has done so.
    pub async fn skip(&self, length: Duration) -> Result<()> {
        self.recorder.skip(length);
        futures::future::try_join_all(self.nodes.names().into_iter().map(|node| self.tell_skipped(node)))
            .await
            .map(drop)
    }

    async fn tell_skipped(&self, node: NodeName) -> Result<()> {
        let slots = self.nodes.slots_on(node).into_iter().filter(|slot| self.skips(*slot));
        let components: Vec<_> = slots.map(|slot| slot.component).collect();
        if components.is_empty() {
            return Ok(());
        }
        self.nodes.get(node)?.set_skipped(components, self.recorder.skipped()).await
    }

    pub(crate) async fn set(&self, slot: Slot) -> Result<()> {
        if self.launcher_of(slot).is_empty() {
            return Ok(());
        }
        self.tell_skipped(slot.node).await?;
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
