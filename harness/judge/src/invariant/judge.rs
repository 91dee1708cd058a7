//! From evidence to a verdict.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use rollproof_core::history::{Moment, Span};
use rollproof_core::text::seconds;
use rollproof_scenario::invariant::{Eventually, Invariant};

use super::window::narrow;
use super::{Evidence, Finding, HostContention, InconclusiveReason, Rule, View, rule};

/// An observer that was away for longer than this makes the run inconclusive, however wide the limit.
const LONGEST_OBSERVER_GAP: Duration = Duration::from_secs(5);

/// An interval that begins this close to the end came too late for the run to wait for it.
const LAST_MOMENT: Duration = Duration::from_secs(1);

/// The clock's smallest step.
const TICK: Duration = Duration::from_micros(1);

/// Ordered so that the verdict of a whole is the greatest of its parts'.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Held,
    Inconclusive,
    Violated,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Debug)]
pub struct Judged {
    pub summary: String,
    pub measured: Option<Duration>,
    /// Every time that the condition did not hold, however short.
    pub intervals: Vec<Finding>,
    /// Earliest first.
    pub violations: Vec<Finding>,
    pub inconclusive: Option<InconclusiveReason>,
    /// What a run that is still going should wait for.
    pub pending: Option<InconclusiveReason>,
}

impl Judged {
    pub fn verdict(&self) -> Verdict {
        match (&self.violations[..], &self.inconclusive) {
            ([], None) => Verdict::Held,
            ([], Some(_)) => Verdict::Inconclusive,
            _ => Verdict::Violated,
        }
    }

    fn unjudged(why: String) -> Self {
        Self {
            summary: "nothing was judged".to_owned(),
            measured: None,
            intervals: Vec::new(),
            violations: Vec::new(),
            inconclusive: Some(InconclusiveReason::permanent(why)),
            pending: None,
        }
    }

    fn awaiting(self, why: String, until: Moment) -> Self {
        let reason = InconclusiveReason { why, until: Some(until) };
        Self { violations: Vec::new(), inconclusive: Some(reason.clone()), pending: Some(reason), ..self }
    }
}

pub fn judge(invariant: &Invariant, view: &View) -> Judged {
    let (rule, view) = (rule(&invariant.check), View { invariant_name: invariant.name(), ..*view });
    if let Some(why) = view.why_unobservable(invariant.name()) {
        return Judged::unjudged(why.to_owned());
    }
    let (view, due) = match invariant.window.as_ref().map_or(Ok((view, None)), |window| narrow(window, &view)) {
        Ok(narrowed) => narrowed,
        Err(why) => return Judged::unjudged(why),
    };
    if view.is_closed && view.window.length().is_zero() {
        return Judged::unjudged("its window is empty".to_owned());
    }
    let counted_from = if invariant.window.is_some() { view.window.from } else { view.steps_ended };
    let judged = match invariant.eventually.filter(|_| invariant.check.settings().can_recover()) {
        Some(eventually) => judge_eventually(eventually, rule, &view, counted_from),
        None => judge_always(rule.assess(&view), &view, &HostContention::of(&view)),
    };
    match due.filter(|_| judged.violations.is_empty()) {
        Some(due) => judged.awaiting("its window is not over".to_owned(), due + LAST_MOMENT),
        None if view.is_closed => Judged { pending: None, ..judged },
        None => judged,
    }
}

fn judge_eventually(eventually: Eventually, rule: &dyn Rule, view: &View, counted_from: Moment) -> Judged {
    let (deadline, end, limit) = (counted_from + eventually.within.0, view.window.to, seconds(eventually.within.0));
    let unless_explained = |judged: Judged, over| {
        let what = format!("it was not met within {limit}");
        match HostContention::of(view).explains_delay(Span::new(counted_from, over), eventually.within.0, &what) {
            None => judged,
            inconclusive => Judged { violations: Vec::new(), inconclusive, ..judged },
        }
    };
    // What is over in time is forgiven, whatever caused it.
    let mut rest = View { allows_for_contention: false, ..*view };
    loop {
        let evidence = rule.assess(&rest);
        let met_at = evidence.met_at.unwrap_or(rest.window.from).max(counted_from);
        let judged = judge_always(evidence, &rest, &HostContention::default());
        let Some(last) = judged.violations.iter().max_by_key(|violation| violation.span.to) else {
            let summary =
                format!("met after {} of {limit} allowed; {}", seconds(met_at - counted_from), judged.summary);
            let judged = Judged { summary, measured: Some(met_at - counted_from), ..judged };
            if met_at > deadline + TICK {
                let late =
                    Finding { span: Span::new(deadline, met_at), what: "it was met too late".into(), culprit: None };
                let judged = Judged { violations: vec![late], inconclusive: None, pending: None, ..judged };
                return unless_explained(judged, met_at);
            }
            if end - met_at < eventually.stable.0 {
                let why = format!("it has not been seen to stay met for {}", seconds(eventually.stable.0));
                return judged.awaiting(why, met_at + eventually.stable.0 + LAST_MOMENT);
            }
            return judged;
        };
        let (over, why) = (last.span.to, format!("not met yet: {}", last.what));
        if over > deadline || (over >= end && view.is_closed) {
            let when = if over > deadline { format!("within {limit}") } else { "by the end of its window".to_owned() };
            let late = judged.violations.into_iter().filter(|found| found.span.to > deadline || found.span.to >= end);
            let (summary, measured) = (format!("not met {when}; {}", judged.summary), Some(over - counted_from));
            let judged =
                Judged { summary, measured, violations: late.collect(), inconclusive: None, pending: None, ..judged };
            let judged = if over > deadline { unless_explained(judged, over) } else { judged };
            // A violation that goes on may yet outlast what host contention explains.
            let until = deadline + HostContention::of(view).grace(Span::new(counted_from, end)) + LAST_MOMENT * 2;
            let pending = judged.inconclusive.clone().filter(|_| over >= end && until > end);
            return Judged {
                pending: pending.map(|reason| InconclusiveReason { until: Some(until), ..reason }),
                ..judged
            };
        }
        if over >= end {
            return judged.awaiting(why, deadline + LAST_MOMENT * 2);
        }
        rest = rest.since(over.max(rest.window.from) + TICK);
    }
}

fn judge_always(mut evidence: Evidence, view: &View, contention: &HostContention) -> Judged {
    evidence.observer_gaps = Span::union(evidence.observer_gaps);
    let (violations, excuse) = violations(&evidence, contention);
    let is_open = |span: Span| span.to >= view.window.to && !view.is_closed;
    let intervals = evidence.intervals.iter().map(|interval| (interval.span, interval.what.as_str()));
    let silences = evidence.unknown.iter().map(|span| (*span, "the cluster gives no answer"));
    let open = intervals.chain(silences).filter(|(span, _)| is_open(*span)).min_by_key(|(span, _)| *span);
    let unfinished = |(span, what): (Span, &str)| InconclusiveReason {
        why: format!("still going on at the end, after {}: {what}", seconds(span.length())),
        until: Some(span.from + evidence.allowed + contention.grace(span) + LAST_MOMENT * 2),
    };
    let awaiting_answers = evidence.observer_gaps.last().filter(|gap| is_open(**gap));
    let pending = (open.map(|(span, what)| InconclusiveReason { why: what.to_owned(), ..unfinished((span, what)) }))
        .or_else(|| awaiting_answers.map(|_| view.inconclusive_for_now("requests are still under way".to_owned())))
        .or_else(|| evidence.inconclusive.clone());
    let starved_gap = evidence.observer_gaps.iter().find(|gap| contention.starved(**gap));
    let with_cause = |reason: InconclusiveReason| match starved_gap.filter(|_| !reason.why.starts_with("the machine")) {
        Some(gap) => InconclusiveReason { why: format!("{}; {}", reason.why, contention.describe(*gap)), ..reason },
        None => reason,
    };
    let inconclusive = excuse
        .or_else(|| evidence.inconclusive.clone().or_else(|| unobserved(&evidence)).map(with_cause))
        .or_else(|| open.filter(|(span, _)| span.length() > LAST_MOMENT).map(unfinished));
    let undecided = violations.is_empty();
    Judged {
        summary: evidence.summary.clone(),
        inconclusive: inconclusive.filter(|_| undecided),
        pending: pending.filter(|reason| undecided && reason.until > Some(view.window.to)),
        violations,
        measured: evidence.measured,
        intervals: evidence.intervals,
    }
}

/// Only the observed part of an interval counts against the cluster. Also returns the first excuse that host
/// contention gives.
fn violations(evidence: &Evidence, contention: &HostContention) -> (Vec<Finding>, Option<InconclusiveReason>) {
    let unseen = |span: Span| span.among(&evidence.observer_gaps).iter().map(|gap| gap.overlap(span)).sum();
    let observed = |span: Span| span.length().saturating_sub(unseen(span));
    let too_long = evidence.intervals.iter().filter(|interval| observed(interval.span) > evidence.allowed);
    let delays =
        too_long.map(|interval| (interval, contention.explains_delay(interval.span, evidence.allowed, &interval.what)));
    let symptoms = evidence.symptoms.iter().map(|found| (found, contention.explains_symptom(found.span, &found.what)));
    let (mut violations, mut excuse) = (Vec::new(), None);
    for (finding, explained) in delays.chain(symptoms).chain(evidence.breaches.iter().map(|breach| (breach, None))) {
        violations.extend(explained.is_none().then(|| finding.clone()));
        excuse = excuse.or(explained);
    }
    violations.sort_by_key(|violation| violation.span);
    (violations, excuse)
}

/// Inconclusive, if what was not seen could hide a violation.
fn unobserved(evidence: &Evidence) -> Option<InconclusiveReason> {
    let Evidence { intervals, observer_gaps, unknown, allowed, .. } = evidence;
    let at_worst =
        Span::union(intervals.iter().map(|interval| interval.span).chain(observer_gaps.iter().chain(unknown).copied()));
    let could_hide =
        |gap: &Span| Span::instant(gap.from).among(&at_worst).iter().any(|worst| worst.length() > *allowed);
    let observer_gap = observer_gaps.iter().find(|gap| gap.length() > LONGEST_OBSERVER_GAP || could_hide(gap));
    let why = (observer_gap.map(|gap| format!("the observer has a gap {gap}")))
        .or_else(|| unknown.iter().find(|gap| could_hide(gap)).map(|gap| format!("the cluster gave no answer {gap}")));
    why.map(InconclusiveReason::permanent)
}
