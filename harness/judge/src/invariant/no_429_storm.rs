//! Judges `no-429-storm`: no apiserver answers 429 to more than `maxShare` of requests for longer than `maxDuration`.
//!
//! A healthy apiserver answers 429 for a moment while its caches warm, so a plain count would raise false alarms.

use std::collections::{BTreeMap, BTreeSet};

use rollproof_core::component::Component;
use rollproof_core::history::{Moment, Outcome, Span};
use rollproof_core::node::{NodeName, Slot};
use rollproof_core::text::seconds;
use rollproof_core::value::Share;
use rollproof_scenario::invariant::No429Storm;

use super::view::OBSERVER_GAP;
use super::{Evidence, Finding, Gap, Limit, Rule, Timeline, View};

/// Each second's share is taken over this many seconds on either side, so that a lull does not end a storm.
const SMOOTHING: u64 = 2;

/// One apiserver's answers in one second.
#[derive(Clone, Copy, Default)]
struct Tally {
    answers: usize,
    rejected: usize,
    /// From the first 429 to the last.
    rejecting: Option<Span>,
}

impl Tally {
    fn plus(self, other: &Self) -> Self {
        let spans = self.rejecting.into_iter().chain(other.rejecting);
        Self {
            answers: self.answers + other.answers,
            rejected: self.rejected + other.rejected,
            rejecting: spans.reduce(|a, b| Span::new(a.from.min(b.from), a.to.max(b.to))),
        }
    }
}

impl Rule for No429Storm {
    fn assess(&self, view: &View) -> Evidence {
        let mut by_node: BTreeMap<NodeName, BTreeMap<u64, Tally>> = BTreeMap::new();
        for request in view.requests() {
            if let (Some(node), Outcome::Status(status)) = (request.served_by, &request.outcome) {
                let rejecting = (*status == 429).then(|| Span::instant(request.span.to));
                let second = by_node.entry(node).or_default().entry(request.span.to.whole_secs()).or_default();
                *second = second.plus(&Tally { answers: 1, rejected: rejecting.iter().count(), rejecting });
            }
        }
        let total = by_node.values().flat_map(BTreeMap::values).fold(Tally::default(), Tally::plus);
        let limit = Limit::Stretch(self.max_duration.0);
        let last_answer = view.requests().filter(|request| matches!(request.outcome, Outcome::Status(_)));
        let last_answer = last_answer.map(|request| (request.span, ())).max();
        // A request that gets no answer gets no 429, so it is enough that they were asked, and one answered at the end.
        let asked = Timeline::complete("the apiservers' answers", limit, view, Some(view.window.to))
            .unknown(Gap::NotAsked, view.gaps_among(view.requests().map(|request| request.span.from), OBSERVER_GAP))
            .unless(view.too_few(total.answers, "answers"))
            .unless(view.none_at_the_end(last_answer.as_slice(), "no apiserver answered"));
        let timelines = by_node.iter().map(|(node, seconds)| {
            let served = seconds.iter().filter(|(_, tally)| tally.answers > tally.rejected);
            let served: Vec<_> = served.map(|(second, _)| Moment::from_secs(*second as f64)).collect();
            let timeline = Timeline::new(Slot::new(*node, Component::Apiserver), limit).with(asked.intervals.clone());
            storms(self, view, *node, seconds)
                .into_iter()
                .fold(timeline, |timeline, storm| timeline.queued(storm, &served))
        });
        let mut timelines: Vec<_> = timelines.collect();
        timelines.insert(0, asked);
        Evidence::of_longest(&format!("time over {}", self.max_share), timelines, self.max_duration.0)
            .and(format!("{} of {} answers were 429", total.rejected, total.answers))
    }
}

fn storms(settings: &No429Storm, view: &View, node: NodeName, by_second: &BTreeMap<u64, Tally>) -> Vec<Finding> {
    let sum =
        |from: u64, to: u64| by_second.range(from..=to).map(|(_, tally)| tally).fold(Tally::default(), Tally::plus);
    let near_an_answer = by_second.keys().flat_map(|second| second.saturating_sub(SMOOTHING)..=second + SMOOTHING);
    let mut stormy: Vec<_> = BTreeSet::from_iter(near_an_answer).into_iter().collect();
    stormy.retain(|second| {
        let around = sum(second.saturating_sub(SMOOTHING), second + SMOOTHING);
        settings.max_share.is_exceeded_by(around.rejected, around.answers)
    });
    let storm = |run: &[u64]| {
        let rejecting = sum(*run.first()?, *run.last()?).rejecting?;
        let tally = sum(rejecting.from.whole_secs(), rejecting.to.whole_secs());
        let goes_on = view.window.to - rejecting.to < OBSERVER_GAP;
        let span = if goes_on { Span::new(rejecting.from, rejecting.to.max(view.window.to)) } else { rejecting };
        let share = Share::of(tally.rejected, tally.answers);
        let what = format!(
            "the apiserver answered 429 to {share} of {} requests for {}",
            tally.answers,
            seconds(span.length())
        );
        Some(Finding { span, what, culprit: Some(Slot::new(node, Component::Apiserver)) })
    };
    stormy.chunk_by(|a, b| a + 1 == *b).filter_map(storm).collect()
}

#[cfg(test)]
mod tests {
    use rollproof_core::history::{Connection, Request};

    use super::*;
    use crate::invariant::Verdict::*;
    use crate::invariant::fixture::*;

    const RULE: &str = "no-429-storm";

    /// cp-2 rejects when `rejects` says so, while cp-1 and the balancer's way to it stay well.
    fn history(rejects: impl Fn(f64, &Request) -> bool) -> History {
        let well = History::lasting(60.0).requests(CP1, |_, _| Some(0.01)).requests(BALANCER, |_, _| Some(0.01));
        well.requests(CP2, |at, request| {
            if rejects(at, request) {
                request.outcome = Outcome::Status(429);
            }
            Some(0.01)
        })
    }

    #[test]
    fn a_burst_while_caches_warm_is_no_storm() {
        let judged = history(|at, _| (10.0..13.0).contains(&at)).judge(RULE, Held);
        assert_eq!(judged.summary, "longest time over 10% 2.8s of 10s allowed; 48 of 2880 answers were 429");
    }

    #[test]
    fn the_share_is_each_apiservers_own() {
        let quarter = |request: &Request| request.write.is_some() && request.connection == Connection::New;
        let judged = history(|at, request| (10.0..30.0).contains(&at) && quarter(request)).judge(RULE, Violated);
        assert_eq!(judged.violations[0].culprit.unwrap().node, CP2);
        assert!(judged.violations[0].what.contains("25%"));
    }

    #[test]
    fn lulls_do_not_hide_a_storm() {
        history(|at, _| (10.0..40.0).contains(&at) && at % 3.0 < 1.0).judge(RULE, Violated);
    }

    #[test]
    fn a_trickle_is_no_storm() {
        history(|at, request| at % 2.0 == 0.0 && request.write.is_some()).judge(RULE, Held);
    }

    #[test]
    fn no_answers_or_a_storm_that_has_just_begun_are_inconclusive() {
        let unanswered = History::lasting(60.0).requests(CP1, |_, request| {
            request.outcome = Outcome::Unknown("timed out".into());
            Some(10.0)
        });
        unanswered.judge(RULE, Inconclusive);
        history(|at, _| at > 55.0).judge(RULE, Inconclusive);
    }
}
