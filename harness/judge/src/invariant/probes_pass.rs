//! Judges `probes-pass`: no probe of a node agent fails for longer than `within`.

use std::time::Duration;

use rollproof_core::component::Component;
use rollproof_core::history::{Event, NodeProbe, ProbeFinding};
use rollproof_core::node::Slot;
use rollproof_scenario::invariant::ProbesPass;

use super::lifetimes::{Lifetimes, Silence};
use super::series::{Samples, Series, by_subject};
use super::{Evidence, Gap, Rule, State, View};

impl Rule for ProbesPass {
    fn assess(&self, view: &View) -> Evidence {
        let samples = view.samples(|event| {
            let Event::NodeProbe(NodeProbe { sent, slot, finding }) = event else { return None };
            let state = match finding {
                ProbeFinding::Stopped => State::Absent,
                ProbeFinding::NoAgent(_) => State::Unknown(Gap::NoAnswer),
                ProbeFinding::Passes => State::Good,
                ProbeFinding::Fails(why) => State::late(
                    format!("the probe of {} failed ({why})", slot.component),
                    Some(Slot::new(slot.node, Component::NodeAgent)),
                ),
            };
            Some((*sent, (*slot, state)))
        });
        let (lifetimes, series) = (Lifetimes::of(view), Series::within(self.within.0, Duration::from_secs(1)));
        let agents = lifetimes.processes.keys().filter(|slot| slot.component == Component::NodeAgent);
        let planned = agents.flat_map(|agent| Component::ELECTING.map(|component| Slot::new(agent.node, component)));
        let timelines = by_subject(planned, samples).into_iter().map(|(slot, samples)| {
            let timeline = series.timeline(format!("the probe of {slot}"), view, &across_restarts(samples));
            lifetimes.follow(timeline, slot, Silence::Restarts, view)
        });
        Evidence::of_longest("failure", timelines.collect(), self.within.0)
    }
}

/// A restart does not end a failure that is there again after it.
fn across_restarts(mut samples: Samples) -> Samples {
    let running: Vec<_> = (0..samples.len()).filter(|index| samples[*index].1 != State::Absent).collect();
    for [before, after] in running.array_windows() {
        if samples[*before].1.reason().and(samples[*after].1.reason()).is_some() {
            let failure = samples[*before].1.clone();
            samples[*before..*after].iter_mut().for_each(|(_, state)| *state = failure.clone());
        }
    }
    samples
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
