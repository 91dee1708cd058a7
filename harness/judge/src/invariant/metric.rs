//! Judges `metric`: a component's own metric stays within bounds.

use rollproof_core::history::{Event, Metric};
use rollproof_scenario::invariant::MetricHolds;

use super::series::Series;
use super::{Evidence, Gap, Rule, State, View, targets};

impl Rule for MetricHolds {
    fn assess(&self, view: &View) -> Evidence {
        let (series, bounds) = (&self.metric.series, self.metric.bounds());
        let readings = view.samples(|event| match event {
            Event::Metric(Metric { sent, watch, slot, answer }) if watch == view.invariant_name => {
                Some((*sent, (*slot, answer.ok().and_then(|read| self.metric.value(*read)))))
            }
            _ => None,
        });
        let sampling = Series::within(self.within.0, self.every.0);
        let state = |slot, value: Option<f64>| match value {
            None => State::Unknown(Gap::NoAnswer),
            Some(value) if self.metric.allows(value) => State::Good,
            Some(value) => sampling.bad(format!("{series} was {value}, not {bounds}"), Some(slot)),
        };
        let samples = readings.iter().map(|(span, (slot, value))| (*span, (slot.node, state(*slot, *value))));
        let component = Some(*self.metric.component);
        let timelines = targets::timelines(sampling, &self.metric.node, component, samples.collect(), view);
        let evidence = Evidence::of_longest("time out of bounds", timelines, self.within.0);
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
    use rollproof_core::node::{NodeName, Slot};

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
        history(None, 20.0).judge(&rule("within: 15s"), Held);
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
        history.judge(&rule("within: 20s"), Violated);
        history.without(15.0, 30.0).judge(&rule("within: 20s"), Inconclusive);
    }

    #[test]
    fn the_samples_of_another_invariant_prove_nothing() {
        history(Some(1.0), 0.0).judge(&rule("name: other"), Inconclusive);
    }

    fn sampled(length: f64, node: NodeName, value: impl Fn(f64) -> Option<Option<f64>>) -> impl Fn(History) -> History {
        let slot = Slot::new(node, Component::Etcd);
        move |history| {
            history.started(0.0, slot).polls(|at, sent| {
                let answer = value(at)
                    .filter(|_| at < length)?
                    .map_or(Answer::Error("timed out".into()), |it| Answer::Ok(Some(it)));
                Some(Event::Metric(Metric { sent, watch: "metric".into(), slot, answer }))
            })
        }
    }

    #[test]
    fn a_node_that_is_no_longer_sampled_stays_a_subject_until_it_is_removed() {
        let well = sampled(60.0, CP1, |_| Some(Some(1.0)))(History::lasting(60.0));
        let crashed = sampled(30.0, CP2, |_| Some(Some(1.0)))(well).with(30.0, Event::NodeDown { node: CP2 });
        crashed.judge(&rule("within: 5s"), Inconclusive);
        crashed.judge(&rule("within: 5m"), Inconclusive);
        crashed.with(32.0, Event::NodeRemoved { node: CP2 }).judge(&rule("within: 5s"), Held);
    }

    #[test]
    fn a_brief_restart_is_no_gap_and_a_silence_without_one_is() {
        let silent =
            sampled(60.0, CP1, |at| Some((!(20.0..30.0).contains(&at)).then_some(1.0)))(History::lasting(60.0));
        silent.judge(&rule(""), Inconclusive);
        let slot = Slot::new(CP1, Component::Etcd);
        silent.with(20.0, Event::ProcessStopping { slot }).started(25.0, slot).judge(&rule(""), Held);
    }

    #[test]
    fn the_time_next_to_a_bad_sample_is_unknown() {
        let rare = |is_bad: fn(f64) -> bool| {
            sampled(150.0, CP1, move |at| (at % 30.0 == 28.0).then_some(Some(f64::from(!is_bad(at)))))(
                History::lasting(150.0),
            )
        };
        rare(|_| false).judge(&rule("every: 30s, within: 5s"), Held);
        rare(|at| at == 28.0 || at == 88.0).judge(&rule("every: 30s, within: 5s"), Inconclusive);
    }

    #[test]
    fn reads_that_mostly_time_out_prove_nothing() {
        let history = sampled(60.0, CP1, |at| (at % 2.0 == 0.0).then_some((at % 18.0 == 4.0).then_some(1.0)));
        history(History::lasting(60.0)).judge(&rule(""), Inconclusive);
        history(History::lasting(60.0)).judge(&rule("within: 30s"), Inconclusive);
    }

    #[test]
    fn short_stretches_may_not_add_up_to_most_of_the_time() {
        let flapping =
            sampled(90.0, CP1, |at| Some(Some(f64::from(at % 5.0 >= 4.0 || at > 80.0))))(History::lasting(90.0));
        assert!(flapping.judge(&rule("within: 5s"), Violated).violations[0].what.contains("over 50% of 60s"));
    }

    #[test]
    fn other_limits_can_be_judged_and_another_series_cannot() {
        let history = history(Some(1.0), 0.0).observed_for(&rule(""));
        history.judge(&rule("max: 5, within: 1s"), Held);
        history.judge(&rule("labels: {a: b}"), Inconclusive);
    }

    #[test]
    fn a_rollout_hides_neither_a_bad_sample_nor_the_lack_of_any() {
        let in_rollout = |history: History| {
            let phase = Event::Phase { node: CP1, phase: rollproof_core::history::Phase::Ready };
            history.with(0.0, Event::RolloutBegan { step: "1".into() }).with(140.0, phase)
        };
        let rare = sampled(150.0, CP1, |at| (at % 30.0 == 28.0).then_some(Some(f64::from(at != 58.0))));
        in_rollout(rare(History::lasting(150.0))).judge(&rule("every: 30s, within: 5s"), Inconclusive);
        let silent = sampled(150.0, CP1, |_| Some(None))(History::lasting(150.0));
        in_rollout(silent).judge(&rule("window: {to: 1m}"), Inconclusive);
    }
}
