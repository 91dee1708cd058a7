//! What was known of one subject, such as a lease or a node's metric, at each time.

use std::time::Duration;

use rollproof_core::history::{Moment, Span};
use rollproof_core::node::Slot;
use rollproof_core::value::Share;

use super::{Finding, InconclusiveReason, View};

/// An answer that takes this long is late, whatever it says.
pub const STALL: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, PartialEq)]
pub enum State {
    /// It was seen to work.
    Good,
    /// No busy host can cause this.
    Wrong(Reason),
    /// Something was awaited.
    Late(Reason),
    Unknown(Gap),
    /// There was nothing to observe, as while a process restarts. It proves nothing, and hides nothing that was seen.
    Absent,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Reason {
    pub what: String,
    /// Whose log to open.
    pub culprit: Option<Slot>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Gap {
    /// The observer took no sample.
    NotAsked,
    NoAnswer,
    /// From a good sample to a bad one, or back. The subject was there, so it is never absent then.
    Change,
}

impl State {
    pub fn wrong(what: impl Into<String>, culprit: Option<Slot>) -> Self {
        Self::Wrong(Reason { what: what.into(), culprit })
    }

    pub fn late(what: impl Into<String>, culprit: Option<Slot>) -> Self {
        Self::Late(Reason { what: what.into(), culprit })
    }

    /// Of a bad answer that took from the start of `span` to its end.
    pub fn bad(span: Span, what: impl Into<String>, culprit: Option<Slot>) -> Self {
        if span.length() < STALL { Self::wrong(what, culprit) } else { Self::late(what, culprit) }
    }

    pub fn reason(&self) -> Option<&Reason> {
        match self {
            Self::Wrong(reason) | Self::Late(reason) => Some(reason),
            Self::Good | Self::Unknown(_) | Self::Absent => None,
        }
    }
}

/// How much that is bad a subject may have.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Limit {
    /// At a stretch. Nor may short stretches add up to half of the time.
    Stretch(Duration),
    /// For each wait, where some work is always under way.
    Each(Duration),
    /// Of the time, in any period that is long enough for three `stretch`es to be within it. Also in any minute, if each
    /// stretch counts for at most a second.
    Share { share: Share, stretch: Duration },
    /// How many times, in all or in any period.
    Count { max: usize, per: Option<Duration> },
    /// None. Each is a violation of its own.
    Never,
}

/// Intervals may overlap. Bad ones count before unknown ones, and those before good ones. Time in none is unknown.
#[derive(Debug)]
pub struct Timeline {
    pub subject: String,
    pub limit: Limit,
    pub intervals: Vec<(Span, State)>,
    /// For how long a good sample speaks, while the next is not yet due.
    pub pace: Duration,
    /// When the subject was removed, after which nothing is asked of it.
    pub retired: Option<Moment>,
    /// Proof that the rule needs beyond a good sample after the last step, and does not have.
    pub unproved: Option<InconclusiveReason>,
}

impl Timeline {
    /// Unknown throughout.
    pub fn new(subject: impl ToString, limit: Limit) -> Self {
        let subject = subject.to_string();
        Self { subject, limit, intervals: Vec::new(), pace: Duration::ZERO, retired: None, unproved: None }
    }

    /// For a record that misses nothing up to `until`, such as a log that has been read that far.
    pub fn complete(subject: impl ToString, limit: Limit, view: &View, until: Option<Moment>) -> Self {
        let good = until.filter(|until| *until >= view.window.from);
        Self::new(subject, limit).with(good.map(|until| (Span::new(view.window.from, until), State::Good)))
    }

    /// For what must never happen, where another timeline or [`Self::unless`] shows that it would have been seen.
    pub fn of_breaches(subject: impl ToString, view: &View, breaches: impl IntoIterator<Item = Finding>) -> Self {
        Self::complete(subject, Limit::Never, view, Some(view.window.to)).wrong(breaches)
    }

    pub fn with(mut self, intervals: impl IntoIterator<Item = (Span, State)>) -> Self {
        self.intervals.extend(intervals);
        self
    }

    pub fn wrong(self, findings: impl IntoIterator<Item = Finding>) -> Self {
        self.with(findings.into_iter().map(|Finding { span, what, culprit }| (span, State::wrong(what, culprit))))
    }

    pub fn late(self, findings: impl IntoIterator<Item = Finding>) -> Self {
        self.with(findings.into_iter().map(|Finding { span, what, culprit }| (span, State::late(what, culprit))))
    }

    /// A queue that still moves is many waits and not one, so it is cut at the ascending moments when work was `done`.
    pub fn queued(self, Finding { span, what, culprit }: Finding, done: &[Moment]) -> Self {
        const SHORTEST_PART: Duration = Duration::from_secs(5);
        let (mut from, mut parts) = (span.from, Vec::new());
        while let Some(cut) =
            done.get(done.partition_point(|at| *at < from + SHORTEST_PART)).filter(|at| **at < span.to)
        {
            parts.push(Span::new(std::mem::replace(&mut from, *cut), *cut));
        }
        parts.push(Span::new(from, span.to));
        self.with(parts.into_iter().map(|part| (part, State::late(what.clone(), culprit))))
    }

    pub fn unknown(self, gap: Gap, spans: impl IntoIterator<Item = Span>) -> Self {
        self.with(spans.into_iter().map(|span| (span, State::Unknown(gap))))
    }

    /// Good between those of the ascending `moments` that are at most `pace` apart.
    pub fn seen(mut self, view: &View, moments: impl IntoIterator<Item = Moment>, pace: Duration) -> Self {
        let (mut good, mut last) = (Vec::<Span>::new(), view.window.from);
        for at in moments {
            match good.last_mut() {
                Some(span) if at - last <= pace => span.to = at,
                None if at - last <= pace => good.push(Span::new(last, at)),
                _ => good.push(Span::instant(at)),
            }
            last = at;
        }
        self.pace = pace;
        self.with(good.into_iter().map(|span| (span, State::Good)))
    }

    pub fn at_pace(self, pace: Duration) -> Self {
        Self { pace, ..self }
    }

    /// It cannot hold while there is this reason.
    pub fn unless(self, unproved: Option<InconclusiveReason>) -> Self {
        Self { unproved: self.unproved.or(unproved), ..self }
    }

    pub fn spans(&self, is_meant: impl Fn(&State) -> bool) -> Vec<Span> {
        Span::union(self.intervals.iter().filter(|(_, state)| is_meant(state)).map(|(span, _)| *span))
    }

    /// The bad intervals, earliest first. Where the limit is on time, those that touch are one stretch.
    pub fn stretches(&self) -> Vec<Stretch<'_>> {
        let is_judged = |span: &Span| self.retired.is_none_or(|at| span.from < at);
        let bad = self.intervals.iter().filter(|(span, _)| is_judged(span));
        let mut bad: Vec<_> = bad.filter_map(|part| Some(Stretch::of(part, part.1.reason()?))).collect();
        bad.sort_by_key(|stretch| stretch.span);
        if matches!(self.limit, Limit::Stretch(_) | Limit::Share { .. }) {
            bad.dedup_by(|next, joined| next.span.from <= joined.span.to && joined.take_in(next));
        }
        bad
    }
}

/// Bad intervals that count as one.
pub struct Stretch<'a> {
    pub span: Span,
    /// That of the longest part.
    pub reason: &'a Reason,
    pub parts: Vec<&'a (Span, State)>,
    longest: Duration,
}

impl<'a> Stretch<'a> {
    fn of(part: &'a (Span, State), reason: &'a Reason) -> Self {
        Self { span: part.0, reason, parts: vec![part], longest: part.0.length() }
    }

    fn take_in(&mut self, next: &mut Self) -> bool {
        self.span.to = self.span.to.max(next.span.to);
        self.parts.append(&mut next.parts);
        if next.longest > self.longest {
            (self.reason, self.longest) = (next.reason, next.longest);
        }
        true
    }

    pub fn finding(&self) -> Finding {
        Finding { span: self.span, what: self.reason.what.clone(), culprit: self.reason.culprit }
    }
}
