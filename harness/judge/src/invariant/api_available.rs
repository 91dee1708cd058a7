//! Judges `api-available`: no outage through the balancer is longer than `maxOutage`.

use std::collections::BTreeSet;
use std::time::Duration;

use rollproof_core::component::Component;
use rollproof_core::history::{Asked, Connection, Event, Moment, Outcome, Span};
use rollproof_core::node::{NodeName, Slot};
use rollproof_core::text::{count, seconds};
use rollproof_scenario::invariant::ApiAvailable;

use super::view::OBSERVER_GAP;
use super::{Evidence, Finding, HostContention, InconclusiveReason, Rule, View};

/// A client that waits this long has an outage, even if its request succeeds in the end.
pub(super) const STALL: Duration = Duration::from_secs(1);

type Sample<'a> = (Span, &'a Asked);

impl Rule for ApiAvailable {
    /// Reads and writes, on new and on kept connections, are four clients: one that works does not excuse another.
    fn assess(&self, view: &View) -> Evidence {
        let requests =
            view.request_samples(|request| (request.to == NodeName::Balancer && !request.load).then_some(request));
        let (mut intervals, mut observer_gaps, mut inconclusive) = (Vec::new(), Vec::new(), None);
        let clients =
            [(false, Connection::New), (false, Connection::Kept), (true, Connection::New), (true, Connection::Kept)];
        let is_read_only = view.is_read_only();
        for client in clients.into_iter().filter(|(writes, _)| !writes || !is_read_only) {
            let of_client: Vec<_> =
                requests.iter().filter(|(_, request)| client_of(request) == client).copied().collect();
            intervals.extend(outages(&of_client, view));
            observer_gaps.extend(view.gaps(&of_client, OBSERVER_GAP));
            inconclusive = inconclusive.or_else(|| view.too_few(of_client.len(), describe(client)));
        }
        let failed: Vec<_> = requests.iter().filter(|(_, request)| !request.outcome.is_success()).collect();
        let (breach, excuse) = too_many(self, &failed, &observer_gaps, view);
        let (breaches, inconclusive) = (breach.into_iter().collect(), excuse.or(inconclusive));
        let mut evidence = Evidence {
            breaches,
            observer_gaps,
            inconclusive,
            ..Evidence::of_intervals("outage", intervals, self.max_outage.0)
        };
        let kind = if is_read_only { "reads" } else { "requests" };
        evidence.summary += &format!("; {} of {} {kind} failed", failed.len(), requests.len());
        if let Some(limit) = self.max_failed {
            evidence.summary += &format!(", {limit} allowed");
            // Any gap may hide a failed request, however short it is beside `maxOutage`.
            let gap = evidence
                .observer_gaps
                .first()
                .map(|gap| view.inconclusive_for_now(format!("the observer has a gap {gap}")));
            evidence.inconclusive = evidence.inconclusive.or(gap);
        }
        evidence
    }
}

/// A breach or, if only the failures that host contention explains make one, an inconclusive reason.
fn too_many(
    settings: &ApiAvailable,
    failed: &[&Sample],
    observer_gaps: &[Span],
    view: &View,
) -> (Option<Finding>, Option<InconclusiveReason>) {
    // A request that was under way while the harness was paused may have timed out for that reason.
    let observer_gaps = Span::union(observer_gaps.iter().copied());
    let excused = |(span, request): &Sample| {
        !matches!(request.outcome, Outcome::Status(_))
            && span.among(&observer_gaps).iter().any(|gap| gap.overlap(*span) > STALL)
    };
    let mut counted: Vec<_> = failed.iter().copied().filter(|sample| !excused(sample)).collect();
    let Some(all) = excess(settings, &counted) else { return (None, None) };
    let (contention, unserved, mut inconclusive) = (HostContention::of(view), without_apiserver(view), None);
    counted.retain(|(span, _)| {
        let is_served = Span::instant(span.from).among(&unserved).is_empty();
        let excuse = contention.explains_symptom(*span, &all.what).filter(|_| is_served);
        let counts = excuse.is_none();
        inconclusive = inconclusive.take().or(excuse);
        counts
    });
    (excess(settings, &counted), inconclusive)
}

fn excess(settings: &ApiAvailable, counted: &[&Sample]) -> Option<Finding> {
    let ((first, request), (last, _)) = (counted.first()?, counted.last()?);
    (counted.len() > settings.max_failed?).then(|| Finding {
        span: Span::new(first.from, last.from),
        what: format!(
            "{} through the balancer failed, the first with: {}",
            count(counted.len(), "request"),
            request.outcome
        ),
        culprit: Some(culprit(request)),
    })
}

/// When no apiserver ran, so that a request would have failed on any host.
fn without_apiserver(view: &View) -> Vec<Span> {
    let (mut running, mut spans, mut since) = (BTreeSet::new(), Vec::new(), None::<Moment>);
    for record in view.records {
        match record.event {
            Event::ProcessStarted { slot, .. } if slot.component == Component::Apiserver => {
                running.insert(slot);
                spans.extend(since.take().map(|from| Span::new(from, record.at)));
            }
            Event::ProcessExited { slot, .. } if running.remove(&slot) && running.is_empty() => since = Some(record.at),
            _ => {}
        }
    }
    spans.extend(since.map(|from| Span::new(from, view.window.to)));
    spans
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
}
