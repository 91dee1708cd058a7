//! Judges `object`: a Kubernetes object is as wanted.

use rollproof_core::history::Event;
use rollproof_scenario::invariant::ObjectHolds;

use super::series::{RESTART, Series, State};
use super::{Evidence, Rule, View};

impl Rule for ObjectHolds {
    fn assess(&self, view: &View) -> Evidence {
        let samples = view.samples(|event| match event {
            Event::Found(found) if found.watch == view.invariant_name => {
                let state = match found.answer.ok() {
                    None => State::Unknown,
                    Some(None) => State::Good,
                    Some(Some(difference)) => State::Bad(difference.clone(), None),
                };
                Some((found.sent, ((), state)))
            }
            _ => None,
        });
        Series { noun: "time not as wanted", allowed: self.within.0, pace: self.every.0, grace: RESTART }
            .assess(view, samples)
    }
}

#[cfg(test)]
mod tests {
    use rollproof_core::history::{Answer, Event, Found};

    use crate::invariant::Verdict::*;
    use crate::invariant::fixture::History;

    #[test]
    fn it_may_differ_for_a_while() {
        let history = |answer: fn(f64) -> Answer<Option<String>>| {
            History::lasting(60.0)
                .polls(|at, sent| Some(Event::Found(Found { sent, watch: "object".into(), answer: answer(at) })))
        };
        let rule = "object: {of: {kind: ConfigMap, name: copy}, within: 10s}";
        history(|at| Answer::Ok((at < 8.0).then(|| "absent".into()))).judge(rule, Held);
        history(|at| Answer::Ok((at < 12.0).then(|| "absent".into()))).judge(rule, Violated);
        history(|_| Answer::Error("refused".into())).judge(rule, Inconclusive);
    }
}
