//! Judges `log`: no more than `max` lines of the logs match, and no fewer than `min`.

use rollproof_core::history::{Event, Span};
use rollproof_core::text::count;
use rollproof_scenario::invariant::LogHolds;

use super::view::OBSERVER_GAP;
use super::{Evidence, Finding, Limit, Rule, Timeline, View};

impl Rule for LogHolds {
    fn assess(&self, view: &View) -> Evidence {
        let (mut found, mut last_read) = (Vec::new(), None);
        for (at, event) in view.events() {
            match event {
                Event::Logged(logged) if logged.watch == view.invariant_name => found.push((at, logged)),
                Event::LogsRead(read) if read.watch == view.invariant_name && read.logs > 0 => last_read = Some(at),
                _ => {}
            }
        }
        let total: usize = found.iter().map(|(_, logged)| logged.count).sum();
        let (min, max) = (self.min.unwrap_or(0), self.max.or(self.min.is_none().then_some(0)));
        let matched = format!("{} matched {}", count(total, "line"), self.lines.describe());
        let bounds = [(min > 0).then(|| format!(", {min} needed")), max.map(|max| format!(", {max} allowed"))];
        let summary = matched.clone() + &bounds.into_iter().flatten().collect::<String>();
        let mut so_far = found.iter().scan(0, |sum, (at, logged)| {
            *sum += logged.count;
            Some((*at, *sum))
        });
        let met_at = so_far.find(|(_, sum)| min > 0 && *sum >= min).map(|(at, _)| at);
        let too_many = found.first().zip(found.last()).filter(|_| max.is_some_and(|max| total > max));
        let too_many = too_many.map(|((from, first), (to, _))| Finding {
            span: Span::new(*from, *to),
            what: format!("{matched}, the first being: {}", first.first),
            culprit: Some(first.slot),
        });
        // A late read loses no line, so only the last read matters.
        let is_read = last_read.is_some_and(|at| view.window.to - at <= OBSERVER_GAP);
        let too_few = Finding { span: view.window, what: format!("only {matched}"), culprit: None };
        let timeline = Timeline::complete("the logs", Limit::Never, view, last_read).at_pace(OBSERVER_GAP);
        let timeline = timeline.wrong(too_many).late((is_read && total < min).then_some(too_few));
        let longest_pause =
            found.array_windows().map(|[(a, _), (b, _)]| *b - *a).max().filter(|_| max.is_some_and(|max| total > max));
        Evidence { met_at, longest_pause: longest_pause.unwrap_or_default(), ..Evidence::new(summary, vec![timeline]) }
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

    #[test]
    fn another_pattern_was_not_observed() {
        history(1, 0).observed_for("log: oh").judge("log: {matches: oh, max: 3}", Held);
        history(1, 0).observed_for("log: oh").judge("log: panic", Inconclusive);
    }

    #[test]
    fn a_line_that_keeps_coming_has_not_stopped_between_two() {
        let line = Event::Logged(Logged {
            watch: "log".into(),
            slot: Slot::new(CP2, Component::Etcd),
            count: 1,
            first: "oh".into(),
        });
        let history = history(1, 1).with(17.0, line.clone()).with(24.0, line);
        assert!(
            history.judge("log: {matches: oh, window: {from: 1s}, eventually: 1m}", Inconclusive).pending.is_some()
        );
    }
}
