//! Judges `probes-truthful`: no component says that it is ready, and fails at real work, for longer than `within`.

use std::time::Duration;

use rollproof_core::component::Component;
use rollproof_core::history::{Event, Probe, Truth};
use rollproof_scenario::invariant::ProbesTruthful;

use super::lifetimes::{Lifetimes, Silence};
use super::series::{Series, by_subject};
use super::{Evidence, InconclusiveReason, Rule, State, View};

/// Only a leader can be given work, and there may have to be an election first.
const ELECTION: Duration = Duration::from_secs(60);

impl Rule for ProbesTruthful {
    fn assess(&self, view: &View) -> Evidence {
        let probes = view.samples(|event| match event {
            Event::Probe(probe) => Some((probe.sent, probe)),
            _ => None,
        });
        let state = |Probe { slot, finding, .. }: &Probe| match finding {
            Truth::Fails(why) => {
                State::late(format!("{} said that it was ready and did no work ({why})", slot.component), Some(*slot))
            }
            Truth::Works | Truth::SaysNotReady | Truth::Untried => State::Good,
        };
        let worked: Vec<_> = probes.iter().filter(|(_, probe)| probe.finding == Truth::Works).collect();
        let unproved = |component: Component| {
            let last = worked.iter().rfind(|(_, probe)| probe.slot.component == component);
            last.is_none_or(|(span, _)| span.from < view.steps_ended).then(|| InconclusiveReason {
                why: format!("no {component} has been seen at work after the last step"),
                until: Some(view.steps_ended + ELECTION),
            })
        };
        let (lifetimes, series) = (Lifetimes::of(view), Series::within(self.within.0, Probe::PERIOD * 2));
        let members = lifetimes.slots(Component::Etcd).flat_map(|slot| slot.node.slots());
        let samples = probes.iter().map(|(span, probe)| (*span, (probe.slot, state(probe))));
        let planned = members.filter(|slot| lifetimes.process(*slot).is_some());
        let timelines = by_subject(planned, samples).into_iter().map(|(slot, samples)| {
            let timeline = series.timeline(slot, view, &samples).unless(unproved(slot.component));
            lifetimes.follow(timeline, slot, Silence::Downtime, view)
        });
        Evidence::of_longest("false readiness", timelines.collect(), self.within.0)
            .and(format!("{} pieces of work done", worked.len()))
    }
}

#[cfg(test)]
mod tests {
    use rollproof_core::component::Component;
    use rollproof_core::node::Slot;

    use super::*;
    use crate::invariant::Verdict::*;
    use crate::invariant::fixture::*;

    fn history(odd: Truth, until: f64) -> History {
        History::lasting(60.0).polls(|at, sent| {
            let finding = if at < until { odd.clone() } else { Truth::Works };
            Some(Event::Probe(Probe { sent, slot: Slot::new(CP1, Component::Apiserver), finding }))
        })
    }

    #[test]
    fn only_a_lasting_false_claim_is_a_violation() {
        history(Truth::Fails("status 429".into()), 30.0).judge("probes-truthful", Violated);
        history(Truth::Fails("status 429".into()), 10.0).judge("probes-truthful", Held);
        history(Truth::SaysNotReady, 30.0).judge("probes-truthful", Held);
        history(Truth::Untried, 60.0).judge("probes-truthful", Inconclusive);
    }
}
