//! Judges `expectations`: each `expect` step found what it expects.

use rollproof_core::history::{Event, Expected};
use rollproof_core::text::count;
use rollproof_core::value::Name;
use rollproof_scenario::invariant::Expectations;

use super::{Evidence, InconclusiveReason, Rule, State, Timeline, View};

impl Rule for Expectations {
    fn assess(&self, view: &View) -> Evidence {
        let asked = view.samples(|event| match event {
            Event::Expected(expected) if self.covers(expected.id.as_ref()) => Some((expected.sent, expected)),
            _ => None,
        });
        let unmet = asked.iter().filter_map(|(span, Expected { step, id, unmet, late, .. })| {
            let name = id.as_ref().map_or(format!("step {step}"), Name::to_string);
            let what = format!("{name}: {}", unmet.as_ref()?);
            let state = match late {
                _ if view.is_format_1() => State::bad(*span, what, None),
                true => State::late(what, None),
                false => State::wrong(what, None),
            };
            Some((*span, state))
        });
        let unmet: Vec<_> = unmet.collect();
        let unasked = self.of.iter().find(|id| asked.iter().all(|(_, expected)| expected.id.as_ref() != Some(id)));
        let unproved = unasked.map(|id| format!("`{}` was never asked", id.value));
        let unproved = unproved.or(asked.is_empty().then(|| "nothing was asked".to_owned()));
        let summary = format!("{} of {} met", asked.len() - unmet.len(), count(asked.len(), "expectation"));
        let timeline = Timeline::of_breaches("the expectations", view, []).with(unmet);
        Evidence::new(summary, vec![timeline.unless(unproved.map(InconclusiveReason::permanent))])
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::invariant::Verdict::*;
    use crate::invariant::fixture::*;

    #[test]
    fn one_that_is_unmet_violates_those_that_cover_it() {
        let asked = |id: &str, unmet: Option<&str>| {
            Event::Expected(Expected {
                sent: moment(1.0),
                step: "1".into(),
                id: id.parse().ok(),
                unmet: unmet.map(Into::into),
                late: false,
            })
        };
        let history = History::lasting(10.0).with(2.0, asked("a", None)).with(3.0, asked("b", Some("no")));
        assert_eq!(history.judge("expectations", Violated).violations[0].what, "b: no");
        history.judge("expectations: a", Held);
        history.judge("expectations: [a, c]", Inconclusive);
        History::lasting(10.0).judge("expectations", Inconclusive);
    }

    #[test]
    fn a_starved_host_explains_a_timeout_and_no_wrong_answer() {
        let unmet = |why: &str, late| {
            let expected = Expected { sent: moment(10.0), step: "1".into(), id: None, unmet: Some(why.into()), late };
            History::lasting(30.0)
                .with(15.0, Event::Expected(expected))
                .contended(0, 30, 0.9)
                .observed_for("expectations")
        };
        unmet("no answer in 5s", true).judge("expectations", Inconclusive);
        unmet("status 403", false).judge("expectations", Violated);
    }
}
