//! Judges `controllers-progress`: a Deployment gets its pod, the pod is bound, and it is collected, each `within` the limit.

use std::time::Duration;

use rollproof_core::component::Component;
use rollproof_core::history::{ADMIN_TIMEOUT, Duty, Event, Progress, Span};
use rollproof_core::text::{count, seconds};
use rollproof_scenario::invariant::ControllersProgress;

use super::view::OBSERVER_GAP;
use super::{Evidence, Finding, Gap, InconclusiveReason, Limit, Rule, Timeline, View};

/// There is always more work, so the newest piece is no reason to go on unless it has waited this long.
const FRESH: Duration = Duration::from_secs(5);
/// Polls of one piece of work that are this far apart leave the time between them unknown.
const POLL_GAP: Duration = Duration::from_secs(1);

fn undone(duty: Duty) -> (&'static str, Component) {
    match duty {
        Duty::Creation => ("a Deployment got no pod", Component::ControllerManager),
        Duty::Binding => ("a pod was not bound", Component::Scheduler),
        Duty::Collection => ("a deleted Deployment's pod was not collected", Component::ControllerManager),
    }
}

impl Rule for ControllersProgress {
    fn assess(&self, view: &View) -> Evidence {
        let polls = view.samples(|event| match event {
            Event::Progress(poll) => Some((poll.sent, poll)),
            _ => None,
        });
        let answered: Vec<_> = polls.iter().filter(|(_, poll)| poll.answer.ok().is_some()).copied().collect();
        let mut unknown = Vec::new();
        let (mut intervals, mut done, mut proved) = (Vec::new(), Vec::new(), Vec::new());
        let mut round_began = None;
        for piece in answered.chunk_by(|(_, a), (_, b)| (a.duty, a.given) == (b.duty, b.given)) {
            let Some((last, Progress { duty, given: Some(given), answer, .. })) = piece.last() else { continue };
            let gaps = piece.array_windows().map(|[(a, _), (b, _)]| Span::new(a.from, b.from));
            unknown.extend(gaps.filter(|gap| gap.length() > POLL_GAP));
            let last_undone = piece.iter().rfind(|(_, poll)| poll.answer.ok() == Some(&false));
            let mut span = Span::new(view.window.from.max(*given), last_undone.map_or(*given, |(span, _)| span.from));
            round_began = if *duty == Duty::Creation { Some(*given) } else { round_began };
            if answer.ok() == Some(&true) {
                done.push(span);
                // A pod may be bound before it is first polled, but not before its Deployment was made.
                let undone_at =
                    if *duty == Duty::Binding && last_undone.is_none() { round_began } else { Some(span.to) };
                proved.extend((undone_at >= Some(view.steps_ended)).then_some(*duty));
            } else if span.length() >= FRESH && view.window.to - last.from <= POLL_GAP {
                span.to = view.window.to;
            }
            let (what, component) = undone(*duty);
            let culprit = (span.length() > self.within.0).then(|| view.active_instance(component, span.to)).flatten();
            intervals.push(Finding { span, what: format!("{what} for {}", seconds(span.length())), culprit });
        }
        let unproved =
            [Duty::Creation, Duty::Binding, Duty::Collection].into_iter().find(|duty| !proved.contains(duty));
        // The three kinds of work come one after the other, so each may have to wait for the one before.
        let latest = done.last().map_or(view.steps_ended, |span| span.to.max(view.steps_ended));
        let unproved = unproved.map(|duty| InconclusiveReason {
            why: format!("since the last step, {}", undone(duty).0),
            until: Some(latest + self.within.0 + FRESH),
        });
        // Creating a piece of work and polling it take up to three requests.
        let observer_gaps = view.gaps(&polls, OBSERVER_GAP + Progress::REST + ADMIN_TIMEOUT * 3);
        let timeline = Timeline::new("the controllers' work", Limit::Each(self.within.0))
            .seen(view, View::moments(&answered), Progress::REST + POLL_GAP)
            .unknown(Gap::NoAnswer, unknown)
            .unknown(Gap::NotAsked, observer_gaps)
            .late(intervals)
            .unless(unproved);
        Evidence::of_longest("wait", vec![timeline], self.within.0)
            .and(format!("{} of work done", count(done.len(), "piece")))
    }
}

#[cfg(test)]
mod tests {
    use rollproof_core::history::Answer;

    use super::*;
    use crate::invariant::Verdict::*;
    use crate::invariant::fixture::{History, moment};

    const RULE: &str = "controllers-progress: {within: 20s}";

    /// All is done at once, but for a pod that is not bound from one time to another.
    fn history(from: f64, to: f64) -> History {
        History::lasting(60.0).polls(|at, sent| {
            let (duty, given, done) = match at {
                _ if (from..=to).contains(&at) => (Duty::Binding, moment(from), at == to),
                _ => ([Duty::Creation, Duty::Binding, Duty::Collection][(at * 4.0) as usize % 3], sent, true),
            };
            Some(Event::Progress(Progress { sent, duty, given: Some(given), answer: Answer::Ok(done) }))
        })
    }

    #[test]
    fn each_piece_of_work_has_the_limit() {
        assert_eq!(history(10.0, 29.0).judge(RULE, Held).pending, None);
        assert!(history(10.0, 31.0).judge(RULE, Violated).violations[0].what.contains("not bound"));
        history(30.0, 99.0).judge(RULE, Violated);
    }

    #[test]
    fn work_must_be_seen_done_after_the_last_step() {
        assert!(history(56.5, 99.0).judge(RULE, Inconclusive).pending.unwrap().until > Some(moment(76.5)));
        history(10.0, 11.0).without(30.0, 45.0).judge(RULE, Inconclusive);
        history(10.0, 35.0).without(28.0, 34.9).judge(RULE, Inconclusive);
    }
}
