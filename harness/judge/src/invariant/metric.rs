//! Judges `metric`: a component's own metric stays within bounds.

use rollproof_core::history::{Event, Metric};
use rollproof_scenario::invariant::MetricHolds;

use super::series::{RESTART, Series, State};
use super::{Evidence, Rule, View};

impl Rule for MetricHolds {
    fn assess(&self, view: &View) -> Evidence {
        let (series, bounds) = (&self.metric.series, self.metric.bounds());
        let readings = view.samples(|event| match event {
            Event::Metric(Metric { sent, watch, slot, answer }) if watch == view.invariant_name => {
                Some((*sent, (*slot, answer.ok().and_then(|read| self.metric.value(*read)))))
            }
            _ => None,
        });
        let state = |slot, value: Option<f64>| match value {
            None => State::Unknown,
            Some(value) if self.metric.allows(value) => State::Good,
            Some(value) => State::Bad(format!("{series} was {value}, not {bounds}"), Some(slot)),
        };
        let samples = readings.iter().map(|(span, (slot, value))| (*span, (*slot, state(*slot, *value)))).collect();
        let judging = Series { noun: "time out of bounds", allowed: self.within.0, pace: self.every.0, grace: RESTART };
        let evidence = judging.assess(view, samples);
        let values = || readings.iter().filter_map(|(_, (_, value))| *value);
        let summary = match values().reduce(f64::min).zip(values().reduce(f64::max)) {
            Some((low, high)) => format!("from {low} to {high}, to be {bounds}; {}", evidence.summary),
            None => format!("no series of {series} was found; if that means zero, set `default: 0`"),
        };
        Evidence { summary, ..evidence }
    }
}

#[cfg(test)]
mod tests {
    use rollproof_core::component::Component;
    use rollproof_core::history::Answer;
    use rollproof_core::node::Slot;

    use super::*;
    use crate::invariant::Verdict::*;
    use crate::invariant::fixture::*;

    /// `value` from 10 s to `until`, and 1 otherwise.
    fn history(value: Option<f64>, until: f64) -> History {
        History::lasting(60.0).polls(|at, sent| {
            let answer = Answer::Ok(if (10.0..until).contains(&at) { value } else { Some(1.0) });
            Some(Event::Metric(Metric { sent, watch: "metric".into(), slot: Slot::new(CP1, Component::Etcd), answer }))
        })
    }

    fn rule(more: &str) -> String {
        format!("metric: {{component: etcd, series: up, min: 1, {more}}}")
    }

    #[test]
    fn one_sample_out_of_bounds_is_enough_unless_time_is_allowed() {
        history(Some(2.0), 20.0).judge(&rule(""), Held);
        history(Some(0.0), 10.2).judge(&rule(""), Violated);
        history(Some(0.0), 14.0).judge(&rule("within: 5s"), Held);
    }

    #[test]
    fn a_series_that_is_not_there_is_no_zero_unless_the_scenario_says_so() {
        history(None, 60.0).judge(&rule(""), Inconclusive);
        history(None, 60.0).judge(&rule("default: 0"), Violated);
        history(None, 20.0).judge(&rule(""), Held);
    }

    #[test]
    fn a_missed_reading_does_not_make_two_short_intervals_of_a_long_one() {
        let history = History::lasting(60.0).polls(|at, sent| {
            let answer = if at % 10.0 == 0.0 {
                Answer::Error("timed out".into())
            } else {
                Answer::Ok(Some(f64::from(at > 45.0)))
            };
            Some(Event::Metric(Metric { sent, watch: "metric".into(), slot: Slot::new(CP1, Component::Etcd), answer }))
        });
        history.judge(&rule("within: 20s"), Inconclusive);
    }

    #[test]
    fn the_samples_of_another_invariant_prove_nothing() {
        history(Some(1.0), 0.0).judge(&rule("name: other"), Inconclusive);
    }
}
