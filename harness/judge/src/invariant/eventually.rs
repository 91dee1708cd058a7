//! `eventually`: what is over in time is forgiven, if the invariant then stays met.

use std::time::Duration;

use rollproof_core::history::{Moment, Span};
use rollproof_core::text::seconds;
use rollproof_scenario::invariant::Eventually;

use super::decision::Decision;
use super::judge::ONE_MORE_SAMPLE;
use super::{Evidence, Finding, HostContention, InconclusiveReason, View};

pub fn forgive(
    Eventually { within, stable }: Eventually,
    counted_from: Moment,
    view: &View,
    contention: &HostContention,
    evidence: &mut Evidence,
    decision: &mut Decision,
) {
    let (deadline, end, limit) = (counted_from + within.0, view.window.to, seconds(within.0));
    let in_effect = |over: Moment| deadline + contention.excuse(&[Span::new(counted_from, over)], within.0);
    let is_too_late = |span: Span| span.to > deadline || (view.is_closed && span.to >= end);
    let met_late = evidence.met_at.filter(|at| *at > deadline).map(|at| Finding {
        span: Span::new(deadline, at),
        what: "it was met too late".to_owned(),
        culprit: None,
    });
    decision.excesses.extend(met_late.clone());
    decision.violations.extend(met_late);
    let failed = decision.excesses.iter().map(|excess| excess.span.to).chain(evidence.met_at);
    let over = failed.fold(counted_from, Moment::max);
    // What is unknown may have been a failure, so the invariant counts as met only after it.
    let met_at = decision.doubts.iter().map(|(span, _)| span.to).fold(over, Moment::max);

    decision.doubts.retain(|(span, _)| is_too_late(*span));
    decision.violations.retain(|violation| is_too_late(violation.span));
    let is_only_late = decision.wrong_until.is_none_or(|at| at <= deadline);
    let is_excused =
        |late: &mut Finding| is_only_late && late.span.to > deadline && late.span.to <= in_effect(late.span.to);
    let excused = decision.violations.extract_if(.., is_excused).map(|late| Span::new(counted_from, late.span.to));
    let what = format!("it was not met within {limit}");
    decision.doubts.extend(excused.map(|span| (span, contention.may_explain(span, &what))));

    // Failures that come now and then have not stopped until the next is overdue.
    let pause = decision.longest_pause.max(evidence.longest_pause);
    let needed = stable.0.max(if pause.is_zero() { pause } else { pause + pause / 4 + Duration::from_secs(1) });
    if let Some(going_on) = decision.excesses.iter().find(|excess| excess.span.to >= end) {
        let why = format!("not met yet: {}", going_on.what);
        decision.open.insert(0, InconclusiveReason { why, until: Some(end) });
    }
    for reason in &mut decision.open {
        reason.until = reason.until.map(|until| until.max(in_effect(end) + ONE_MORE_SAMPLE));
    }
    if end - met_at < needed {
        let why = format!("it has not been seen to stay met for {}", seconds(needed));
        decision
            .open
            .push(InconclusiveReason { why, until: Some(met_at.min(in_effect(end)) + needed + ONE_MORE_SAMPLE) });
    }

    let outcome = match over {
        _ if over > deadline => format!("not met within {limit}"),
        _ if over >= end && view.is_closed => "not met by the end of its window".to_owned(),
        _ if met_at >= end => "not met yet".to_owned(),
        _ => format!("met after {} of {limit} allowed", seconds(met_at - counted_from)),
    };
    (evidence.summary, evidence.measured) = (format!("{outcome}; {}", evidence.summary), Some(met_at - counted_from));
}
