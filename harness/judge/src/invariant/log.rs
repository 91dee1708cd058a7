//! Judges `log`: no more than `max` lines of the logs match, and no fewer than `min`.

use rollproof_core::history::{Event, Span};
use rollproof_core::text::count;
use rollproof_scenario::invariant::LogHolds;

use super::view::OBSERVER_GAP;
use super::{Evidence, Finding, Rule, View};

impl Rule for LogHolds {
    fn assess(&self, view: &View) -> Evidence {
        let (mut found, mut reads) = (Vec::new(), Vec::new());
        for (at, event) in view.events() {
            match event {
                Event::Logged(logged) if logged.watch == view.invariant_name => found.push((at, logged)),
                Event::LogsRead(read) if read.watch == view.invariant_name && read.logs > 0 => {
                    reads.push((Span::instant(at), ()))
                }
                _ => {}
            }
        }
        let total: usize = found.iter().map(|(_, logged)| logged.count).sum();
        let (min, max) = (self.min.unwrap_or(0), self.max.or(self.min.is_none().then_some(0)));
        let matched = format!("{} matched {}", count(total, "line"), self.lines.describe());
        let bounds = [(min > 0).then(|| format!(", {min} needed")), max.map(|max| format!(", {max} allowed"))];
        let mut evidence = Evidence {
            summary: matched.clone() + &bounds.into_iter().flatten().collect::<String>(),
            ..Evidence::default()
        };
        let mut so_far = found.iter().scan(0, |sum, (at, logged)| {
            *sum += logged.count;
            Some((*at, *sum))
        });
        evidence.met_at = so_far.find(|(_, sum)| min > 0 && *sum >= min).map(|(at, _)| at);
        // A late read loses no line, so only the last read matters.
        let is_read = reads.last().is_some_and(|(span, ())| view.window.to - span.to < OBSERVER_GAP);
        match found.first().zip(found.last()) {
            Some(((from, first), (to, _))) if max.is_some_and(|max| total > max) => {
                let what = format!("{matched}, the first being: {}", first.first);
                evidence.breaches.push(Finding { span: Span::new(*from, *to), what, culprit: Some(first.slot) });
            }
            _ if !is_read => {
                evidence.inconclusive = Some(view.inconclusive_for_now("no such log was read to its end".to_owned()))
            }
            _ if total < min => {
                evidence.symptoms.push(Finding { span: view.window, what: format!("only {matched}"), culprit: None });
            }
            _ => {}
        }
        evidence
    }
}

#[cfg(test)]
mod tests {
    use rollproof_core::component::Component;
    use rollproof_core::history::{Logged, LogsRead};
    use rollproof_core::node::Slot;

    use super::*;
    use crate::invariant::Verdict::*;
    use crate::invariant::fixture::*;

    fn history(logs: usize, count: usize) -> History {
        let read = History::lasting(30.0).polls(|_, _| Some(Event::LogsRead(LogsRead { watch: "log".into(), logs })));
        let logged = Logged { watch: "log".into(), slot: Slot::new(CP2, Component::Etcd), count, first: "oh".into() };
        (0..count.min(1)).fold(read, |history, _| history.with(10.0, Event::Logged(logged.clone())))
    }

    #[test]
    fn lines_are_counted_against_both_bounds() {
        history(1, 0).judge("log: oh", Held);
        assert_eq!(history(1, 1).judge("log: oh", Violated).violations[0].culprit.unwrap().node, CP2);
        history(1, 2).judge("log: {matches: oh, max: 2}", Held);
        history(1, 2).judge("log: {matches: oh, min: 1}", Held);
        history(1, 0).judge("log: {matches: oh, min: 1}", Violated);
        history(1, 1).judge("log: {matches: oh, min: 1, window: {from: 1s}, eventually: 10s}", Held);
        history(1, 1).judge("log: {matches: oh, min: 1, window: {from: 1s}, eventually: 5s}", Violated);
    }

    #[test]
    fn no_log_or_an_unread_end_is_inconclusive() {
        history(0, 0).judge("log: oh", Inconclusive);
        history(1, 0).without(20.0, 26.0).judge("log: oh", Held);
        history(1, 0).without(27.5, 29.9).judge("log: oh", Inconclusive);
    }
}
