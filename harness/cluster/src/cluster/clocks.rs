//! Each component's wall clock: how it is set, and what the component says that it shows.

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};

use rollproof_agent::clock::{self, Shift};
use rollproof_core::component::Component;
use rollproof_core::node::{NodeName, Slot};

use super::Cluster;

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

impl Cluster {
    /// What goes before the command of `slot`. Without a clock fault in the scenario, nothing.
    pub(super) fn clock_launcher(&self, slot: Slot) -> Vec<String> {
        if !self.needs.clocks || !self.spec.has_movable_clock(slot) {
            return Vec::new();
        }
        [self.shelves.0.agent_command.clone(), vec!["with-clock".into(), clock::dial(slot.component), "--".into()]]
            .concat()
    }

    /// The sum of all changes but the one under the key `except`.
    pub fn shift_of(&self, slot: Slot, except: Option<&str>) -> Shift {
        let changes = self.clock_changes.lock();
        let own = changes.iter().filter(|change| change.reaches(slot) && Some(&*change.key) != except);
        own.fold(Shift::default(), |sum, change| sum.plus(change.shift))
    }

    pub fn time_of(&self, slot: Slot) -> SystemTime {
        self.shift_of(slot, None).apply(SystemTime::now())
    }

    pub(super) async fn set_clock(&self, slot: Slot) -> Result<()> {
        if self.clock_launcher(slot).is_empty() {
            return Ok(());
        }
        self.node(slot.node)?.set_clock(slot.component, self.shift_of(slot, None)).await
    }

    pub async fn change_clocks(&self, change: ClockChange) -> Result<()> {
        self.clock_changes.lock().push(change);
        self.set_clocks().await
    }

    pub async fn restore_clocks(&self, key: &str) -> Result<()> {
        self.clock_changes.lock().retain(|change| change.key != key);
        self.set_clocks().await
    }

    async fn set_clocks(&self) -> Result<()> {
        futures::future::try_join_all(self.slots().into_iter().map(|slot| self.set_clock(slot))).await.map(drop)
    }

    /// In whole seconds: the `Date` of its answer, even of a refusal.
    pub async fn reported_time(&self, slot: Slot) -> Result<SystemTime> {
        let date = match slot.component {
            Component::NodeAgent => {
                return Ok(SystemTime::UNIX_EPOCH + Duration::from_secs(self.ask_node_agent(slot.node).await?.time));
            }
            Component::Controller => self.controller_date(slot.node).await?,
            _ => {
                let answer = self.greet(slot, None).await;
                answer.date.with_context(|| answer.outcome.to_string())?
            }
        };
        httpdate::parse_http_date(date.trim()).context("its answer has no date")
    }
}
