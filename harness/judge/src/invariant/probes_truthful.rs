//! Judges `probes-truthful`: no component says that it is ready, and fails at real work, for longer than `within`.

use std::time::Duration;

use rollproof_core::history::{Event, Probe, Truth};
use rollproof_scenario::invariant::ProbesTruthful;

use super::series::{Series, State};
use super::{Evidence, Rule, View};

impl Rule for ProbesTruthful {
    fn assess(&self, view: &View) -> Evidence {
        let probes = view.samples(|event| match event {
            Event::Probe(probe) => Some((probe.sent, probe)),
            _ => None,
        });
        let state = |Probe { slot, finding, .. }: &Probe| match finding {
            Truth::Fails(why) => {
                State::Bad(format!("{} said that it was ready and did no work ({why})", slot.component), Some(*slot))
            }
            Truth::Works | Truth::SaysNotReady | Truth::Untried => State::Good,
        };
        let worked = probes.iter().filter(|(_, probe)| probe.finding == Truth::Works).count();
        let samples = probes.iter().map(|(span, probe)| (*span, (probe.slot, state(probe)))).collect();
        let series =
            Series { noun: "false readiness", allowed: self.within.0, pace: Probe::PERIOD * 2, grace: Duration::ZERO };
        let mut evidence = series.assess(view, samples);
        evidence.summary += &format!("; {worked} pieces of work done");
        Evidence { inconclusive: view.too_few(worked, "pieces of work").or(evidence.inconclusive), ..evidence }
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
