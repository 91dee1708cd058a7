//! Judges `probes-pass`: no probe of a node agent fails for longer than `within`.

use std::time::Duration;

use rollproof_core::component::Component;
use rollproof_core::history::{Event, NodeProbe, ProbeFinding};
use rollproof_core::node::Slot;
use rollproof_scenario::invariant::ProbesPass;

use super::series::{Series, State};
use super::{Evidence, Rule, View};

impl Rule for ProbesPass {
    fn assess(&self, view: &View) -> Evidence {
        let samples = view.samples(|event| {
            let Event::NodeProbe(NodeProbe { sent, slot, finding }) = event else { return None };
            let state = match finding {
                // It shows that the observer was there, and neither starts nor ends a failure.
                ProbeFinding::Stopped => return Some((*sent, (None, State::Good))),
                ProbeFinding::NoAgent(_) => State::Unknown,
                ProbeFinding::Passes => State::Good,
                ProbeFinding::Fails(why) => State::Bad(
                    format!("the probe of {} failed ({why})", slot.component),
                    Some(Slot::new(slot.node, Component::NodeAgent)),
                ),
            };
            Some((*sent, (Some(*slot), state)))
        });
        let series =
            Series { noun: "failure", allowed: self.within.0, pace: Duration::from_secs(1), grace: Duration::ZERO };
        series.assess(view, samples)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::invariant::Verdict::*;
    use crate::invariant::fixture::{CP1, History};

    #[test]
    fn a_probe_may_fail_for_a_while() {
        let history = |to: f64, meanwhile: ProbeFinding| {
            History::lasting(60.0).polls(|at, sent| {
                let finding = match at {
                    20.0..23.0 => ProbeFinding::Stopped,
                    _ if (10.0..to).contains(&at) => meanwhile.clone(),
                    _ => ProbeFinding::Passes,
                };
                Some(Event::NodeProbe(NodeProbe { sent, slot: Slot::new(CP1, Component::Scheduler), finding }))
            })
        };
        history(39.0, ProbeFinding::Fails("expired".into())).judge("probes-pass", Held);
        history(41.0, ProbeFinding::Fails("expired".into())).judge("probes-pass", Violated);
        history(50.0, ProbeFinding::NoAgent("refused".into())).judge("probes-pass", Inconclusive);
        history(50.0, ProbeFinding::Stopped).judge("probes-pass", Held);
    }
}
