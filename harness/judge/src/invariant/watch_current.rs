//! Judges `watch-current`: each observed watch delivers a marker `within` the limit, or ends so that its client can reconnect.

use std::collections::BTreeMap;
use std::time::Duration;

use rollproof_core::component::Component;
use rollproof_core::history::{ADMIN_TIMEOUT, Event, Marker, Moment, Protocol, Span, WatchNews, Watched};
use rollproof_core::node::{NodeName, Slot};
use rollproof_core::text::{count, seconds};
use rollproof_scenario::invariant::WatchCurrent;

use super::spans::without;
use super::view::OBSERVER_GAP;
use super::{Evidence, Finding, Gap, InconclusiveReason, Limit, Rule, Timeline, View};

/// Markers this far apart leave the time between them unknown.
const MARKER_GAP: Duration = Duration::from_secs(1);

struct Watch {
    protocol: Protocol,
    served_by: Option<NodeName>,
    open: Span,
    /// When each number came that was higher than all before.
    deliveries: Vec<(Moment, u64)>,
}

fn watches(view: &View) -> impl Iterator<Item = Watch> {
    let mut watches = BTreeMap::new();
    for record in view.records.iter().take_while(|record| record.at <= view.window.to) {
        let Event::Watched(Watched { id, news }) = &record.event else { continue };
        match (news, watches.get_mut(id)) {
            (WatchNews::Opened { protocol, served_by }, _) => {
                let open = Span::new(record.at, view.window.to);
                watches.insert(*id, Watch { protocol: *protocol, served_by: *served_by, open, deliveries: Vec::new() });
            }
            (WatchNews::Delivered(number), Some(watch)) if watch.deliveries.last().is_none_or(|(_, n)| n < number) => {
                watch.deliveries.push((record.at, *number));
            }
            (WatchNews::Ended(_), Some(watch)) => watch.open.to = record.at,
            _ => {}
        }
    }
    watches.into_values()
}

impl Watch {
    /// From a marker's acknowledgement until it or a later one came. Of waits that end together, only the longest.
    fn waits(&self, markers: &[(Span, u64)]) -> Vec<Span> {
        let wait = |(written, number): &(Span, u64)| {
            let came = self.deliveries.get(self.deliveries.partition_point(|(_, delivered)| delivered < number));
            let end = came.map_or(self.open.to, |(at, _)| *at);
            (self.open.contains(written.to) && end > written.to).then(|| Span::new(written.to, end))
        };
        let mut waits: Vec<_> = markers.iter().filter_map(wait).collect();
        waits.dedup_by_key(|wait| wait.to);
        waits
    }
}

impl Rule for WatchCurrent {
    fn assess(&self, view: &View) -> Evidence {
        let writes = view.samples(|event| match event {
            Event::Marker(Marker { sent, answer }) => Some((*sent, answer.ok().copied())),
            _ => None,
        });
        let markers: Vec<_> = writes.iter().filter_map(|(span, number)| Some((*span, (*number)?))).collect();
        let is_judged = |watch: &Watch| self.protocols.contains(&watch.protocol) && watch.open.to >= view.window.from;
        let watches: Vec<_> = watches(view).filter(is_judged).collect();
        let first_late = markers.iter().find(|(span, _)| span.from >= view.steps_ended).map(|(_, number)| number);
        let timelines = self.protocols.iter().map(|protocol| {
            let of_protocol = || watches.iter().filter(|watch| watch.protocol == *protocol);
            let waits = of_protocol().flat_map(|watch| {
                watch.waits(&markers).into_iter().map(|span| Finding {
                    span,
                    what: format!(
                        "a watch on {protocol} stayed open and missed a write for {}",
                        seconds(span.length())
                    ),
                    culprit: watch.served_by.map(|node| Slot::new(node, Component::Apiserver)),
                })
            });
            let newest = of_protocol().filter_map(|watch| watch.deliveries.last()).map(|(_, number)| number).max();
            let unproved = (first_late.is_none() || newest < first_late).then(|| InconclusiveReason {
                why: format!("no watch on {protocol} has delivered a write from after the last step"),
                until: Some(view.steps_ended + self.within.0 + ADMIN_TIMEOUT),
            });
            Timeline::new(format!("the watches on {protocol}"), Limit::Each(self.within.0))
                .seen(view, View::moments(&markers), MARKER_GAP)
                .unknown(Gap::NoAnswer, without(&[view.window], &Span::union(of_protocol().map(|watch| watch.open))))
                .unknown(Gap::NotAsked, view.gaps(&writes, OBSERVER_GAP + ADMIN_TIMEOUT))
                .late(waits)
                .unless(unproved)
        });
        Evidence::of_longest("lag", timelines.collect(), self.within.0).and(format!(
            "{} on {} watches",
            count(markers.len(), "marker"),
            watches.len()
        ))
    }
}

#[cfg(test)]
mod tests {
    use rollproof_core::history::Answer;

    use super::*;
    use crate::invariant::Verdict::*;
    use crate::invariant::fixture::{CP1, History};

    const RULE: &str = "watch-current: {within: 20s}";

    fn watch(history: History, id: u64, protocol: Protocol, open: (f64, f64), hears: impl Fn(f64) -> bool) -> History {
        let event = |news| Event::Watched(Watched { id, news });
        let is_heard = |at| (open.0..open.1).contains(&at) && hears(at);
        history
            .with(open.0, event(WatchNews::Opened { protocol, served_by: Some(CP1) }))
            .polls(|at, _| is_heard(at).then(|| event(WatchNews::Delivered((at * 4.0) as u64))))
            .with(open.1, event(WatchNews::Ended("closed".into())))
    }

    fn with_http2() -> History {
        let marker = |at, sent| Some(Event::Marker(Marker { sent, answer: Answer::Ok((at * 4.0) as u64) }));
        watch(History::lasting(60.0).polls(marker), 1, Protocol::Http2, (0.0, 99.0), |_| true)
    }

    #[test]
    fn a_watch_that_is_silent_must_end_in_time() {
        let replaced = |at| {
            let silent = watch(with_http2(), 2, Protocol::Http1, (0.0, at), |at| at < 10.0);
            watch(silent, 3, Protocol::Http1, (12.0, 99.0), |_| true)
        };
        assert_eq!(replaced(29.0).judge(RULE, Held).pending, None);
        assert!(replaced(31.0).judge(RULE, Violated).violations[0].what.contains("HTTP/1.1"));
        replaced(99.0).judge(RULE, Violated);
        replaced(99.0).judge("watch-current: {within: 20s, protocols: http2}", Held);
    }

    #[test]
    fn a_watch_may_catch_up() {
        watch(with_http2(), 2, Protocol::Http1, (0.0, 99.0), |at| !(10.0..29.0).contains(&at)).judge(RULE, Held);
        watch(with_http2(), 2, Protocol::Http1, (0.0, 99.0), |at| !(10.0..31.0).contains(&at)).judge(RULE, Violated);
    }

    #[test]
    fn no_watch_or_no_marker_proves_nothing() {
        with_http2().judge(RULE, Inconclusive);
        watch(with_http2(), 2, Protocol::Http1, (30.0, 99.0), |_| true).judge(RULE, Inconclusive);
        watch(with_http2(), 2, Protocol::Http1, (0.0, 99.0), |at| at < 50.0).judge(RULE, Inconclusive);
        with_http2().without(20.0, 30.0).judge("watch-current: {protocols: http2}", Inconclusive);
    }
}
