//! Judges `expectations`: each `expect` step found what it expects.

use rollproof_core::history::{Event, Expected};
use rollproof_core::text::count;
use rollproof_core::value::Name;
use rollproof_scenario::invariant::Expectations;

use super::{Evidence, Finding, InconclusiveReason, Rule, View};

impl Rule for Expectations {
    fn assess(&self, view: &View) -> Evidence {
        let asked = view.samples(|event| match event {
            Event::Expected(expected) if self.covers(expected.id.as_ref()) => Some((expected.sent, expected)),
            _ => None,
        });
        let symptoms = asked.iter().filter_map(|(span, Expected { step, id, unmet, .. })| {
            let name = id.as_ref().map_or(format!("step {step}"), Name::to_string);
            Some(Finding { span: *span, what: format!("{name}: {}", unmet.as_ref()?), culprit: None })
        });
        let symptoms: Vec<_> = symptoms.collect();
        let unasked = self.of.iter().find(|id| asked.iter().all(|(_, expected)| expected.id.as_ref() != Some(id)));
        let inconclusive = unasked.map(|id| format!("`{}` was never asked", id.value));
        let inconclusive = inconclusive
            .or(asked.is_empty().then(|| "nothing was asked".to_owned()))
            .map(InconclusiveReason::permanent);
        let summary = format!("{} of {} met", asked.len() - symptoms.len(), count(asked.len(), "expectation"));
        Evidence { summary, symptoms, inconclusive, ..Evidence::default() }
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
}
