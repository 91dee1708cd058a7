//! Timelines from a condition that is sampled at a steady pace.

use std::collections::BTreeMap;
use std::mem::discriminant;
use std::time::Duration;

use rollproof_core::history::Span;
use rollproof_core::node::Slot;
use rollproof_core::text::seconds;

use super::view::OBSERVER_GAP;
use super::{Gap, Limit, Reason, State, Timeline, View};

/// Of the limit, a tenth.
const BRIDGED_PART: u32 = 10;

#[derive(Clone, Copy)]
pub struct Series {
    pub limit: Limit,
    /// From one sample to the next.
    pub every: Duration,
}

/// In the order in which they were asked for, each with the time from question to answer.
pub type Samples = Vec<(Span, State)>;

impl Series {
    pub fn within(allowed: Duration, every: Duration) -> Self {
        Self { limit: Limit::Stretch(allowed), every }
    }

    /// Samples that are further apart have missed one between them.
    pub fn pace(self) -> Duration {
        self.every + OBSERVER_GAP
    }

    /// Of a bad sample. Where it has time to come right, that is a wait.
    pub fn bad(self, what: String, culprit: Option<Slot>) -> State {
        if self.limit.allowed().is_zero() { State::wrong(what, culprit) } else { State::late(what, culprit) }
    }

    /// A state is known from one sample to the next only if both have it, and none was missed between them.
    pub fn timeline(self, subject: impl ToString, view: &View, samples: &[(Span, State)]) -> Timeline {
        let pace = self.pace();
        // A moment that was missed between two bad samples does not end their stretch, nor does it count towards it.
        let bridge = pace + self.limit.allowed() / BRIDGED_PART;
        let samples = &without_lapses(samples, bridge);
        let goes_on = |(a, x): &&(Span, State), (b, y): &&(Span, State)| match x.reason().and(y.reason()) {
            Some(_) => b.from - a.from <= bridge,
            None => b.from - a.from <= pace && discriminant(x) == discriminant(y),
        };
        let mut intervals = Vec::new();
        let (mut before, mut runs) = (None::<Span>, samples.chunk_by(goes_on).peekable());
        while let Some(run) = runs.next() {
            let (Some((first, _)), Some((last, state))) = (run.first(), run.last()) else { continue };
            let next = runs.peek().and_then(|next| next.first()).map(|(span, _)| span.from);
            let since = before.map_or(view.window.from, |before| before.from);
            match state {
                State::Good if before.is_none() && first.from - since <= pace => {
                    intervals.push((Span::new(since, last.from), State::Good));
                }
                State::Good => intervals.push((Span::new(first.from, last.from), State::Good)),
                State::Absent => {
                    let until = next.unwrap_or(view.window.to).min(last.from + pace);
                    intervals.push((Span::new(since.max(first.from - pace), until), State::Absent));
                }
                State::Unknown(_) => intervals.push((Span::new(first.from, last.from), state.clone())),
                State::Wrong(Reason { what, culprit }) | State::Late(Reason { what, culprit }) => {
                    let span = Span::new(first.from, next.map_or(last.to, |next| next.min(last.to)));
                    let what = format!("{what}, for {}", seconds(span.length()));
                    let is_wrong = run.iter().any(|(_, state)| matches!(state, State::Wrong(_)));
                    let state = if is_wrong { State::wrong(what, *culprit) } else { State::late(what, *culprit) };
                    intervals.push((span, state));
                }
            }
            before = Some(*last);
        }
        let is_change = |a: &State, b: &State| *a == State::Good && b.reason().is_some();
        let changes = samples.array_windows().filter(|[(_, a), (_, b)]| is_change(a, b) || is_change(b, a));
        let changes = changes.map(|[(a, _), (b, _)]| Span::new(a.from, b.from)).filter(|span| span.length() <= pace);
        // The next answer will take as long to come as the last did.
        let slowness = samples.last().map_or(Duration::ZERO, |(span, _)| span.length());
        let missed = samples.array_windows().map(|[(a, _), (b, _)]| Span::new(a.from, b.from));
        let missed = missed.filter(|gap| gap.length() > pace);
        Timeline::new(subject, self.limit)
            .at_pace(pace + slowness)
            .with(intervals)
            .unknown(Gap::Change, changes)
            .unknown(Gap::NotAsked, missed)
    }
}

/// Leaves out the unknown samples between two bad ones that are at most `bridge` apart.
fn without_lapses(samples: &[(Span, State)], bridge: Duration) -> Vec<&(Span, State)> {
    let (mut kept, mut last_known) = (Vec::<&(Span, State)>::new(), None::<usize>);
    for sample @ (span, state) in samples {
        let is_bridged = |index: &usize| {
            state.reason().and(kept[*index].1.reason()).is_some() && span.from - kept[*index].0.from <= bridge
        };
        if let Some(index) = last_known.filter(is_bridged) {
            kept.truncate(index + 1);
        }
        last_known = if matches!(state, State::Unknown(_)) { last_known } else { Some(kept.len()) };
        kept.push(sample);
    }
    kept
}

/// Each of the `planned` subjects has an entry, even if it was never sampled.
pub fn by_subject<K: Ord>(
    planned: impl IntoIterator<Item = K>,
    samples: impl IntoIterator<Item = (Span, (K, State))>,
) -> BTreeMap<K, Samples> {
    let mut subjects: BTreeMap<_, Samples> = planned.into_iter().map(|subject| (subject, Vec::new())).collect();
    for (span, (subject, state)) in samples {
        subjects.entry(subject).or_default().push((span, state));
    }
    subjects
}
