//! `clock`: wall clocks jump or drift.

use std::cell::RefCell;
use std::ops::RangeInclusive;
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use futures::future::join_all;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Effect, Fault};
use crate::clock::{self, Shift};
use crate::cluster::{ClockChange, Cluster};
use crate::component::Component;
use crate::node::Slot;
use crate::plan::Walk;
use crate::step::Cue;
use crate::text::{count, date, list};
use crate::value::{Offset, Period, Target};
use crate::yaml::At;

/// No clock goes back beyond 1975, when the authorities became valid.
const FURTHEST_BACK: Period = Period::secs(50 * 365 * 86_400);
/// A day each second. A faster clock would leave the range of nanoseconds within a long run.
const FASTEST: u32 = 86_400;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename = "<short>", deny_unknown_fields, default)]
#[schemars(rename = "Clock", extend("x-short" = true))]
pub struct Clock {
    by: Offset,
    drift: Option<Drift>,
    /// By default, the whole cluster.
    node: Vec<At<Target>>,
    component: Vec<At<Component>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename = "<short>", deny_unknown_fields)]
#[schemars(rename = "Drift", extend("x-short" = true))]
struct Drift {
    by: Offset,
    #[serde(default = "Period::of_secs::<1>", deserialize_with = "Period::positive")]
    per: Period,
}

#[async_trait(?Send)]
impl Fault for Clock {
    fn review(&self, walk: &mut Walk) {
        walk.needs.clocks = true;
        if !clock::IS_SUPPORTED {
            let message = format!("a clock cannot be moved on this processor, {}", std::env::consts::ARCH);
            walk.refuse(walk.here, message, "run this scenario on x86-64");
        }
        if self.by.nanos() == 0 && self.drift.is_none_or(|drift| drift.by.nanos() == 0) {
            walk.miss(walk.here, "this moves no clock", "add `by: 366d`, or `drift: {by: 1s, per: 1m}`");
        }
        if self.by.is_back && self.by.length > FURTHEST_BACK {
            walk.refuse(walk.here, "that is too far back", "use at most 50 years");
        }
        if self.drift.is_some_and(|drift| drift.by.length.0 > drift.per.0 * FASTEST) {
            walk.refuse(walk.here, "that drift is too fast", "use at most 1d per 1s");
        }
        self.node.iter().for_each(|target| walk.target(target));
        self.component.iter().for_each(|component| walk.runs(&self.node, **component, component.at));
        let cluster = &walk.scenario.cluster;
        let help = "it reaches Kubernetes, etcd, Vault, the node agent, and a controller that has `ready`";
        for (node, at) in self.node.iter().filter_map(|target| Some((target.name()?, target.at))) {
            if cluster.side_nodes().any(|side| side == node)
                && !node.slots().any(|slot| cluster.has_movable_clock(slot))
            {
                walk.refuse(at, format!("the clock of {node} cannot be moved"), help);
            }
        }
        for component in &self.component {
            if matches!(**component, Component::Containerd | Component::Haproxy | Component::Mariadb) {
                walk.refuse(component.at, format!("the clock of {} cannot be moved", **component), help);
            }
        }
    }

    async fn inject(&self, cue: &Cue, effect: &mut Effect) -> Result<()> {
        let (cluster, key) = (cue.cluster.clone(), effect.key());
        let (gain, per) = self.drift.map_or((0, Duration::ZERO), |drift| (drift.by.nanos(), drift.per.0));
        let change = ClockChange {
            key: key.clone(),
            nodes: cue.nodes(&self.node).await?,
            components: self.component.iter().map(|component| **component).collect(),
            shift: Shift::new(SystemTime::now(), self.by.nanos(), gain, per),
        };
        let mut slots = cluster.slots();
        slots.retain(|slot| change.reaches(*slot) && cluster.spec.has_movable_clock(*slot));
        effect.nodes = slots.iter().map(|slot| slot.node).collect();
        effect.nodes.dedup();
        let (owner, own_key) = (cluster.clone(), key.clone());
        effect.undone_by(async move { owner.restore_clocks(&own_key).await });
        cluster.change_clocks(change).await?;

        let shown = Rc::new(RefCell::new(Vec::new()));
        effect.awaits_proof(move || prove(cluster.clone(), key.clone(), slots.clone(), shown.clone()));
        Ok(())
    }
}

/// Each of `slots` that runs must be `shown`, once, to have the moved time.
async fn prove(
    cluster: std::sync::Arc<Cluster>,
    key: String,
    mut slots: Vec<Slot>,
    shown: Rc<RefCell<Vec<(Slot, SystemTime)>>>,
) -> Result<String> {
    slots.retain(|slot| shown.borrow().iter().all(|(own, _)| own != slot));
    let is_awake = |slot: &Slot| cluster.live_node(slot.node).is_some_and(|node| node.is_awake(slot.component));
    let (slots, asleep): (Vec<_>, Vec<_>) = slots.into_iter().partition(is_awake);
    let ask = async |slot| {
        let time = moved_time(&cluster, &key, slot).await.with_context(|| slot)?;
        shown.borrow_mut().push((slot, time));
        anyhow::Ok(())
    };
    join_all(slots.into_iter().map(&ask)).await.into_iter().collect::<Result<()>>()?;
    let shown = shown.borrow();
    let (slot, time) = shown.first().context("no such component runs")?;
    let excused = if asleep.is_empty() { String::new() } else { format!("; not running: {}", list(asleep)) };
    Ok(format!("{} reported the moved time, {slot} as {}{excused}", count(shown.len(), "component"), date(*time)))
}

/// What `slot` says, if that fits its clock with the change under `key`, and does not fit without it.
async fn moved_time(cluster: &Cluster, key: &str, slot: Slot) -> Result<SystemTime> {
    let (asked, said, answered) = (SystemTime::now(), cluster.reported_time(slot).await?, SystemTime::now());
    let possible = |shift: Shift| -> RangeInclusive<SystemTime> {
        let (first, last) = (shift.apply(asked), shift.apply(answered));
        first.min(last) - Duration::from_secs(1)..=first.max(last)
    };
    let fits = |except| possible(cluster.shift_of(slot, except)).contains(&said);
    ensure!(fits(None) && !fits(Some(key)), "it reports {}, which does not show the change", date(said));
    Ok(said)
}
