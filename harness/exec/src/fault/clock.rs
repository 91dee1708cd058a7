//! `clock`: wall clocks jump or drift.

use std::cell::RefCell;
use std::ops::RangeInclusive;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use futures::future::join_all;

use rollproof_agent::clock::Shift;
use rollproof_cluster::clocks::ClockChange;
use rollproof_cluster::cluster::Cluster;
use rollproof_core::node::Slot;
use rollproof_core::text::{count, date, list};
use rollproof_scenario::fault::clock::Clock;

use super::Inject;
use crate::context::{ClusterContext, Effect};

#[async_trait(?Send)]
impl Inject for Clock {
    async fn inject(&self, ctx: &ClusterContext, effect: &mut Effect) -> Result<()> {
        let (cluster, key) = (ctx.cluster.clone(), effect.key());
        let (gain, per) = self.drift.map_or((0, Duration::ZERO), |drift| (drift.by.nanos(), drift.per.0));
        let change = ClockChange {
            key: key.clone(),
            nodes: ctx.nodes(&self.node).await?,
            components: self.component.iter().map(|component| **component).collect(),
            shift: Shift::new(SystemTime::now(), self.by.nanos(), gain, per),
        };
        let mut slots = cluster.nodes.slots();
        slots.retain(|slot| change.reaches(*slot) && cluster.spec.has_movable_clock(*slot));
        effect.nodes = slots.iter().map(|slot| slot.node).collect();
        effect.nodes.dedup();
        let (owner, undo_key) = (cluster.clone(), key.clone());
        effect.undone_by(async move { owner.clocks.restore(&undo_key).await });
        cluster.clocks.change(change).await?;

        let shown = Rc::new(RefCell::new(Vec::new()));
        effect.awaits_proof(move || prove(cluster.clone(), key.clone(), slots.clone(), shown.clone()));
        Ok(())
    }
}

/// Each of `slots` that runs must be `shown`, once, to have the moved time.
async fn prove(
    cluster: Arc<Cluster>,
    key: String,
    mut slots: Vec<Slot>,
    shown: Rc<RefCell<Vec<(Slot, SystemTime)>>>,
) -> Result<String> {
    slots.retain(|slot| shown.borrow().iter().all(|(proved, _)| proved != slot));
    let is_awake = |slot: &Slot| cluster.nodes.live(slot.node).is_some_and(|node| node.is_awake(slot.component));
    let (slots, asleep): (Vec<_>, Vec<_>) = slots.into_iter().partition(is_awake);
    let ask = async |slot| {
        let time = moved_time(&cluster, &key, slot).await.with_context(|| slot)?;
        shown.borrow_mut().push((slot, time));
        anyhow::Ok(())
    };
    join_all(slots.into_iter().map(&ask)).await.into_iter().collect::<Result<()>>()?;
    let shown = shown.borrow();
    let (slot, time) = shown.first().context("no such component runs")?;
    let not_running = if asleep.is_empty() { String::new() } else { format!("; not running: {}", list(asleep)) };
    Ok(format!("{} reported the moved time, {slot} as {}{not_running}", count(shown.len(), "component"), date(*time)))
}

/// What `slot` says, if that fits its clock with the change under `key`, and does not fit without it.
async fn moved_time(cluster: &Cluster, key: &str, slot: Slot) -> Result<SystemTime> {
    let (asked, said, answered) = (SystemTime::now(), cluster.reported_time(slot).await?, SystemTime::now());
    let possible = |shift: Shift| -> RangeInclusive<SystemTime> {
        let (first, last) = (shift.apply(asked), shift.apply(answered));
        first.min(last) - Duration::from_secs(1)..=first.max(last)
    };
    let fits = |except| possible(cluster.clocks.shift_of(slot, except)).contains(&said);
    ensure!(fits(None) && !fits(Some(key)), "it reports {}, which does not show the change", date(said));
    Ok(said)
}
