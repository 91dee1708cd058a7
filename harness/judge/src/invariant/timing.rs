//! Judges `timing`: a step takes no longer than `max` and no less than `min`, or so does the way from one step to another.

use std::time::Duration;

use rollproof_core::history::{Event, Span};
use rollproof_core::text::seconds;
use rollproof_core::value::Name;
use rollproof_scenario::invariant::Timing;

use super::{Evidence, Finding, InconclusiveReason, Limit, Rule, Timeline, View};

/// Each time that the step was done, and whether it got to its end.
fn occasions(view: &View, id: &Name) -> Vec<(Span, bool)> {
    let (mut all, mut begun) = (Vec::new(), Vec::new());
    for (at, event) in view.events() {
        let (step, is_done) = match event {
            Event::StepBegan { step, id: Some(step_id), .. } if step_id == id => {
                begun.push((step, at));
                continue;
            }
            Event::FaultBegan { step, .. } => (step, true),
            Event::FaultMissed { step, .. } => (step, false),
            Event::StepEnded { step, error } => (step, error.is_none()),
            _ => continue,
        };
        all.extend(
            begun.extract_if(.., |(open_step, _)| *open_step == step).map(|(_, from)| (Span::new(from, at), is_done)),
        );
    }
    all.into_iter().chain(begun.into_iter().map(|(_, from)| (Span::new(from, view.window.to), false))).collect()
}

impl Rule for Timing {
    fn assess(&self, view: &View) -> Evidence {
        let mut times = occasions(view, &self.of);
        if let Some(since) = &self.since {
            let starts = occasions(view, since);
            let counted = |(span, is_done): (Span, bool)| {
                let (start, _) = starts.iter().rfind(|(start, is_done)| *is_done && start.to <= span.to)?;
                Some((Span::new(start.to, span.to), is_done))
            };
            times = times.into_iter().filter_map(counted).collect();
        }
        let after = self.since.as_ref().map(|since| format!(" after {}", since.value)).unwrap_or_default();
        let took = |span: Span| format!("{} took {}{after}", self.of.value, seconds(span.length()));
        let intervals = times.iter().map(|(span, _)| Finding { span: *span, what: took(*span), culprit: None });
        let early =
            times.iter().filter(|(span, is_done)| *is_done && self.min.is_some_and(|min| span.length() < min.0));
        let breaches = early.map(|(span, _)| Finding {
            span: *span,
            what: format!("{}, which is too soon", took(*span)),
            culprit: None,
        });
        let inconclusive = (times.is_empty() || times.iter().any(|(_, is_done)| !is_done))
            .then(|| InconclusiveReason::permanent(format!("`{}` did not come to its end{after}", self.of.value)));
        let allowed = self.max.map_or(Duration::MAX, |max| max.0);
        let timed = Timeline::complete(&self.of.value, Limit::Each(allowed), view, Some(view.window.to));
        let timelines =
            vec![timed.late(intervals).unless(inconclusive), Timeline::of_breaches(&self.of.value, view, breaches)];
        let evidence = Evidence::of_longest("time", timelines, allowed);
        let bounds =
            [self.min.map(|min| format!(", at least {min} needed")), self.max.map(|max| format!(", {max} allowed"))];
        let bounds: String = bounds.into_iter().flatten().collect();
        Evidence {
            summary: format!("longest time {}{bounds}", seconds(evidence.measured.unwrap_or_default())),
            ..evidence
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::invariant::Verdict::*;
    use crate::invariant::fixture::*;

    fn with_step(history: History, id: &str, from: f64, to: f64, error: Option<&str>) -> History {
        history
            .with(from, Event::StepBegan { step: id.into(), id: id.parse().ok(), what: String::new() })
            .with(to, Event::StepEnded { step: id.into(), error: error.map(Into::into) })
    }

    #[test]
    fn the_clock_runs_through_one_step_or_from_the_end_of_another() {
        let history = with_step(with_step(History::lasting(30.0), "a", 1.0, 3.0, None), "b", 8.0, 10.0, None);
        history.judge("timing: {of: b, min: 1s, max: 3s}", Held);
        history.judge("timing: {of: b, min: 3s}", Violated);
        let late = history.judge("timing: {of: b, since: a, max: 3s}", Violated);
        assert_eq!(late.violations[0].what, "b took 7s after a");
        history.judge("timing: {of: a, since: b, max: 3s}", Inconclusive);
    }

    #[test]
    fn a_step_that_failed_can_be_late_and_never_in_time() {
        let history = with_step(History::lasting(30.0), "a", 1.0, 9.0, Some("no"));
        history.judge("timing: {of: a, max: 3s}", Violated);
        history.judge("timing: {of: a, min: 20s}", Inconclusive);
    }
}
