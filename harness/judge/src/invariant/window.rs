//! Narrows the view of a run to the window of an invariant.

use rollproof_core::history::{Event, Moment, Span};
use rollproof_core::value::Name;
use rollproof_scenario::invariant::Window;

use super::View;

/// When the first step with this `id` began, and when the last one ended, if it did.
fn lifetime(view: &View, id: &Name) -> Result<(Moment, Option<Moment>), String> {
    let (mut began, mut latest, mut lasts, mut ended) = (None, None, false, None);
    for record in view.records {
        match &record.event {
            Event::StepBegan { step, id: Some(step_id), .. } if step_id == id => {
                (began, latest, lasts, ended) = (began.or(Some(record.at)), Some(step), false, None);
            }
            Event::FaultBegan { step, lasts: true, .. } if latest == Some(step) => lasts = true,
            Event::FaultHealed { step, error: None } if latest == Some(step) => ended = Some(record.at),
            Event::StepEnded { step, .. } if latest == Some(step) && !lasts => ended = Some(record.at),
            _ => {}
        }
    }
    began.map(|began| (began, ended)).ok_or_else(|| format!("its window never came: the step `{id}` did not begin"))
}

/// Also returns when the window is due to close, if the history does not reach that far yet.
pub fn narrow<'a>(window: &Window, view: &View<'a>) -> Result<(View<'a>, Option<Moment>), String> {
    let (mut start, mut end) = (view.window.from, None);
    if let Some(id) = &window.during {
        (start, end) = lifetime(view, id)?;
    }
    if let Some(id) = &window.after {
        start = lifetime(view, id)?.1.ok_or_else(|| {
            format!("its window never came: `{}` was not healed; `during` goes on to the end", id.value)
        })?;
    }
    if let Some(id) = &window.before {
        end = Some(lifetime(view, id)?.0);
    }
    let end = end.into_iter().chain(window.to.map(|to| start + to.0)).min();
    let from = start + window.from.0;
    let narrowed = match end.filter(|end| *end <= view.window.to) {
        Some(end) => View { window: Span::new(from, end), steps_ended: from, is_closed: true, ..*view },
        None => view.since(from),
    };
    Ok((narrowed, end.into_iter().chain([from]).filter(|due| *due > view.window.to).max()))
}

#[cfg(test)]
mod tests {
    use rollproof_core::history::{Event, Outcome};

    use crate::invariant::Verdict::*;
    use crate::invariant::fixture::*;

    /// The fault `cut` is in force from 10 s until it is `healed`. Requests fail from 11 s until the API is `back`.
    fn history(healed: Option<f64>, back: f64) -> History {
        let step = || "1".to_owned();
        let history = History::lasting(60.0)
            .requests(BALANCER, |at, request| {
                request.outcome = Outcome::Status(if (11.0..back).contains(&at) { 500 } else { 200 });
                Some(0.01)
            })
            .with(10.0, Event::StepBegan { step: step(), id: "cut".parse().ok(), what: String::new() })
            .with(
                10.1,
                Event::FaultBegan { step: step(), name: "cut".into(), nodes: vec![], components: vec![], lasts: true },
            )
            .with(10.2, Event::StepEnded { step: step(), error: None });
        healed
            .into_iter()
            .fold(history, |history, at| history.with(at, Event::FaultHealed { step: step(), error: None }))
    }

    fn rule(scope: &str) -> String {
        format!("api-available: {{maxOutage: 3s, {scope}}}")
    }

    #[test]
    fn only_what_is_in_the_window_counts() {
        let history = history(Some(30.0), 32.0);
        for (window, verdict) in [
            ("{before: cut}", Held),
            ("{during: cut}", Violated),
            ("{after: cut}", Held),
            ("{during: cut, to: 3.5s}", Held),
            ("{from: 25s}", Violated),
            ("{from: 31s, to: 50s}", Held),
        ] {
            history.judge(&rule(&format!("window: {window}")), verdict);
        }
    }

    #[test]
    fn a_window_that_never_came_or_is_not_over_is_inconclusive() {
        history(None, 0.0).judge(&rule("window: {after: cut}"), Inconclusive);
        history(Some(30.0), 0.0).judge("no-crash-loop: {window: {after: cut, before: cut}}", Inconclusive);
        history(None, 0.0).judge(&rule("window: {during: other}"), Inconclusive);
        assert!(history(None, 0.0).judge(&rule("window: {to: 2m}"), Inconclusive).pending.is_some());
    }

    #[test]
    fn eventually_forgives_what_is_over_in_time() {
        let after_heal = rule("window: {after: cut}, eventually: 10s");
        assert!(history(Some(30.0), 38.0).judge(&after_heal, Held).summary.starts_with("met after 8s of 10s allowed"));
        history(Some(30.0), 42.0).judge(&after_heal, Violated);
        history(Some(30.0), 99.0).judge(&after_heal, Violated);
        history(Some(30.0), 42.0).judge(&rule("eventually: {within: 10s, stable: 2s}"), Held);
    }

    #[test]
    fn eventually_waits_until_it_is_met_and_has_stayed_met() {
        assert!(history(None, 99.0).judge(&rule("eventually: 1m"), Inconclusive).pending.is_some());
        assert!(history(None, 58.0).judge(&rule("eventually: 1m"), Inconclusive).pending.is_some());
        assert!(
            history(None, 0.0).judge(&rule("eventually: {within: 1m, stable: 1m}"), Inconclusive).pending.is_some()
        );
        history(None, 99.0).judge(&rule("eventually: 2s"), Violated);
    }
}
