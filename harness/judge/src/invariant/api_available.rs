//! Judges `api-available`: no outage through the balancer is longer than `maxOutage`, and few requests fail.

use rollproof_core::component::Component;
use rollproof_core::history::{Asked, Connection, Outcome, Span};
use rollproof_core::node::{NodeName, Slot};
use rollproof_core::text::seconds;
use rollproof_scenario::invariant::ApiAvailable;

use super::contention::PROMPT;
use super::lifetimes::Lifetimes;
use super::timeline::STALL;
use super::view::OBSERVER_GAP;
use super::{Evidence, Finding, Gap, Limit, Rule, State, Timeline, View};

type Sample<'a> = (Span, &'a Asked);

impl Rule for ApiAvailable {
    /// Reads and writes, on new and on kept connections, are four clients: one that works does not excuse another.
    fn assess(&self, view: &View) -> Evidence {
        let requests =
            view.request_samples(|request| (request.to == NodeName::Balancer && !request.load).then_some(request));
        let (is_read_only, unserved) = (view.is_read_only(), Lifetimes::of(view).without_any(Component::Apiserver));
        let clients =
            [(false, Connection::New), (false, Connection::Kept), (true, Connection::New), (true, Connection::Kept)];
        let (mut timelines, mut gaps) = (Vec::new(), Vec::new());
        for client in clients.into_iter().filter(|(writes, _)| !writes || !is_read_only) {
            let samples: Vec<_> =
                requests.iter().filter(|(_, request)| client_of(request) == client).copied().collect();
            let missed = view.gaps(&samples, OBSERVER_GAP);
            let asked = |limit| {
                let timeline = Timeline::new(describe(client), limit).seen(view, View::moments(&samples), OBSERVER_GAP);
                timeline.unknown(Gap::NotAsked, missed.iter().copied())
            };
            // A failure speaks for the time until the client asks again.
            let next = View::moments(&samples).skip(1).chain([view.window.to]);
            let failures = samples.iter().zip(next).filter_map(|((span, request), next)| {
                Some((Span::new(span.from, next), failure(request, describe(client), &unserved)?))
            });
            let failures: Vec<_> = failures.collect();
            let wrong = failures.iter().filter(|(_, state)| matches!(state, State::Wrong(_))).cloned();
            let mut done: Vec<_> =
                samples.iter().filter(|(_, request)| request.outcome.is_success()).map(|(span, _)| span.to).collect();
            done.sort_unstable();
            let available = asked(Limit::Stretch(self.max_outage.0)).with(wrong);
            let outages = outages(&samples, view).into_iter();
            timelines.push(outages.fold(available, |timeline, outage| timeline.queued(outage, &done)));
            let share = Limit::Share { share: self.max_failed_share, stretch: self.max_outage.0 };
            timelines.push(asked(share).with(failures));
            gaps.extend(missed);
        }
        let failed =
            || requests.iter().filter_map(|(span, request)| Some((*span, failure(request, "requests", &unserved)?)));
        timelines.extend(self.max_failed.map(|max| {
            let all = Timeline::new("requests", Limit::Count { max, per: None });
            all.seen(view, View::moments(&requests), OBSERVER_GAP).unknown(Gap::NotAsked, gaps).with(failed())
        }));
        let failed = requests.iter().filter(|(_, request)| !request.outcome.is_success()).count();
        let kind = if is_read_only { "reads" } else { "requests" };
        let limit = self.max_failed.map(|limit| format!(", {limit} allowed")).unwrap_or_default();
        Evidence::of_longest("outage", timelines, self.max_outage.0)
            .and(format!("{failed} of {} {kind} failed{limit}", requests.len()))
    }
}

/// `unserved` is when no apiserver ran, so that a request would have failed on any host.
fn failure(request: &Asked, client: &str, unserved: &[Span]) -> Option<State> {
    let is_wrong = match request.outcome {
        Outcome::Status(200..300) => return None,
        // These say that the server has too much to do.
        Outcome::Status(408 | 429 | 503 | 504) => false,
        Outcome::Status(status) => status < 500 || request.span.length() < PROMPT,
        Outcome::Unsent(_) | Outcome::Unknown(_) => !Span::instant(request.span.from).among(unserved).is_empty(),
    };
    let (what, culprit) =
        (format!("{client} through the balancer failed: {}", request.outcome), Some(culprit(request)));
    Some(if is_wrong { State::wrong(what, culprit) } else { State::late(what, culprit) })
}

fn client_of(request: &Asked) -> (bool, Connection) {
    (request.writes, request.connection)
}

fn describe(client: (bool, Connection)) -> &'static str {
    match client {
        (false, Connection::New) => "reads on new connections",
        (false, Connection::Kept) => "reads on a kept connection",
        (true, Connection::New) => "writes on new connections",
        (true, Connection::Kept) => "writes on a kept connection",
    }
}

fn culprit(request: &Asked) -> Slot {
    match request.served_by {
        Some(node) => Slot::new(node, Component::Apiserver),
        None => Slot::new(NodeName::Balancer, Component::Haproxy),
    }
}

/// An outage lasts from a request that failed or stalled until it, or any later one, has succeeded. A recovery shorter
/// than [`STALL`] does not end it.
fn outages(samples: &[Sample], view: &View) -> Vec<Finding> {
    let (end, mut next_success) = (view.window.to, None);
    let mut waits: Vec<Sample> = Vec::new();
    for (span, request) in samples.iter().rev() {
        if request.outcome.is_success() {
            next_success = next_success.into_iter().chain([span.to]).min();
        }
        // The observers wait for their last answers, so an outage can be seen to outlast them.
        let until = next_success.unwrap_or(end.max(span.to));
        let mut wait = Span::new(span.from, if view.is_closed { until.min(end) } else { until });
        if !request.outcome.is_success() || wait.length() >= STALL {
            while let Some((later, _)) = waits.pop_if(|(later, _)| later.from - wait.to < STALL) {
                wait.to = wait.to.max(later.to);
            }
            waits.push((wait, request));
        }
    }
    let finding = |(span, request): Sample| {
        let how = if request.outcome.is_success() { "they stalled".to_owned() } else { request.outcome.to_string() };
        let client = describe(client_of(request));
        let what = format!("{client} through the balancer did not succeed for {}: {how}", seconds(span.length()));
        Finding { span, what, culprit: Some(culprit(request)) }
    };
    waits.into_iter().rev().map(finding).collect()
}

#[cfg(test)]
mod tests {
    use rollproof_core::history::Request;

    use super::*;
    use crate::invariant::Verdict::*;
    use crate::invariant::fixture::*;

    const RULE: &str = "api-available: {maxOutage: 3s}";

    fn refused(from: f64, to: f64) -> History {
        History::lasting(30.0).requests(BALANCER, |at, request| {
            if (from..to).contains(&at) {
                (request.outcome, request.served_by) = (Outcome::Unsent("refused".into()), None);
            }
            Some(0.01)
        })
    }

    #[test]
    fn holds_through_a_short_outage() {
        let judged = refused(10.0, 12.0).judge(RULE, Held);
        assert_eq!(judged.summary, "longest outage 2s of 3s allowed; 32 of 480 requests failed");
    }

    #[test]
    fn a_long_outage_says_when_and_where() {
        let first = refused(10.0, 14.0).judge(RULE, Violated).violations.remove(0);
        assert_eq!(first.span, span(10.0, 14.01));
        assert_eq!(first.culprit.unwrap().log_path(), "logs/balancer/haproxy.log");
    }

    #[test]
    fn one_failing_client_is_enough() {
        let history = History::lasting(30.0).requests(BALANCER, |at, request| {
            if at > 10.0 && (request.write.is_some(), request.connection) == (true, Connection::Kept) {
                request.outcome = Outcome::Status(500);
            }
            Some(0.01)
        });
        assert!(history.judge(RULE, Violated).violations[0].what.starts_with("writes on a kept connection"));
    }

    #[test]
    fn a_stall_is_an_outage_though_every_request_succeeds() {
        let stall = |at: f64, _: &mut Request| Some(if (10.0..14.0).contains(&at) { 14.0 - at } else { 0.01 });
        History::lasting(30.0).requests(BALANCER, stall).judge(RULE, Violated);
    }

    #[test]
    fn a_moment_of_success_does_not_end_an_outage() {
        let flapping = History::lasting(30.0).requests(BALANCER, |at, request| {
            request.outcome = Outcome::Status(if at < 20.0 && at % 2.0 > 0.3 { 500 } else { 200 });
            Some(0.01)
        });
        flapping.judge(RULE, Violated);
    }

    #[test]
    fn a_hang_that_begins_in_the_last_moment_is_seen_to_its_end() {
        History::lasting(30.0)
            .requests(BALANCER, |at, _| Some(if at > 29.2 { 9.0 } else { 0.01 }))
            .judge(RULE, Violated);
    }

    #[test]
    fn failures_can_be_counted() {
        refused(10.0, 10.2).judge("api-available: {maxFailed: 4}", Held);
        refused(10.0, 10.2).judge("api-available: {maxFailed: 3}", Violated);
    }

    #[test]
    fn an_outage_that_has_not_ended_is_inconclusive_and_worth_waiting_for() {
        assert!(refused(28.0, 31.0).judge(RULE, Inconclusive).pending.is_some());
    }

    #[test]
    fn a_frozen_harness_is_no_outage() {
        let frozen = History::lasting(30.0).requests(BALANCER, |at, request| match at {
            10.0 => {
                request.outcome = Outcome::Unknown("timed out".into());
                Some(12.0)
            }
            10.0..22.0 => None,
            _ => Some(0.01),
        });
        frozen.judge(RULE, Inconclusive);
        frozen.judge("api-available: {maxFailed: 0}", Inconclusive);
    }

    #[test]
    fn requests_to_single_nodes_prove_nothing() {
        History::lasting(30.0).requests(CP1, |_, _| Some(0.01)).judge(RULE, Inconclusive);
    }

    #[test]
    fn failures_too_far_apart_to_make_an_outage_are_limited_as_a_share() {
        let every = |period: f64| {
            History::lasting(200.0).requests(BALANCER, move |at, request| {
                request.outcome = Outcome::Status(if at % period == 0.0 && at < 190.0 { 500 } else { 200 });
                (at.fract() == 0.0).then_some(0.01)
            })
        };
        assert!(every(4.0).judge("api-available", Violated).violations[0].what.contains("over 10% of 60s"));
        every(4.0).judge("api-available: {maxOutage: 1m}", Violated);
        every(4.0).judge("api-available: {maxFailedShare: 30%}", Held);
        every(20.0).judge("api-available", Held);
    }
}
