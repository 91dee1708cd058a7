//! Evidence from a condition that is sampled at a steady pace, for one subject or for many.

use std::collections::BTreeMap;
use std::time::Duration;

use rollproof_core::history::Span;
use rollproof_core::node::Slot;
use rollproof_core::text::seconds;

use super::view::OBSERVER_GAP;
use super::{Evidence, Finding, InconclusiveReason, View};

const SLOWEST_ANSWER: Duration = Duration::from_secs(6);

/// The [`Series::grace`] of the invariants that users define, so that they can sample a node that is being upgraded.
pub const RESTART: Duration = Duration::from_secs(20);

#[derive(Clone, Debug, PartialEq)]
pub enum State {
    Good,
    /// What is wrong, and whose log to open.
    Bad(String, Option<Slot>),
    Unknown,
}

pub struct Series {
    /// What an interval is called in the summary.
    pub noun: &'static str,
    pub allowed: Duration,
    /// The longest that the observer may rightly take from one sample to the next.
    pub pace: Duration,
    /// A subject may give no answer for this long, as in a restart, without making the verdict inconclusive.
    pub grace: Duration,
}

impl Series {
    pub fn assess<K: Ord>(&self, view: &View, samples: Vec<(Span, (K, State))>) -> Evidence {
        let longest_pause = self.pace + OBSERVER_GAP;
        let (observer_gaps, mut subjects) = (view.gaps(&samples, longest_pause), BTreeMap::<K, Vec<_>>::new());
        let answers: Vec<_> =
            samples.iter().filter(|(_, (_, state))| *state != State::Unknown).map(|(span, _)| (*span, ())).collect();
        let inconclusive = view.none_at_the_end(&answers, "there is no answer");
        let inconclusive = inconclusive
            .map(|reason| InconclusiveReason { until: reason.until.map(|until| until + self.pace), ..reason });
        let newest = samples.last().map(|(span, _)| span.from);
        samples
            .into_iter()
            .for_each(|(span, (subject, state))| subjects.entry(subject).or_default().push((span, state)));
        let (mut intervals, mut unknown) = (Vec::new(), Vec::new());
        for states in subjects.values() {
            let runs: Vec<_> =
                states.chunk_by(|(_, a), (_, b)| std::mem::discriminant(a) == std::mem::discriminant(b)).collect();
            for (index, run) in runs.iter().enumerate() {
                let (Some((first, _)), Some((last, state))) = (run.first(), run.last()) else { continue };
                let next = runs.get(index + 1).and_then(|next| next.first()).map(|(span, _)| span.from);
                // A subject that is no longer sampled, while others are, is gone. Its last state ends there.
                let goes_on = next.is_none() && newest.is_some_and(|newest| newest - last.to <= longest_pause);
                let span = Span::new(first.from, if goes_on { view.window.to.max(last.from) } else { last.to });
                match state {
                    State::Good => {}
                    State::Bad(what, culprit) => {
                        let what = format!("{what}, for {}", seconds(span.length()));
                        intervals.push(Finding { span, what, culprit: *culprit });
                    }
                    State::Unknown => {
                        let before = index.checked_sub(1).and_then(|index| runs.get(index)?.last());
                        let whole = Span::new(before.map_or(span.from, |(span, _)| span.to), next.unwrap_or(span.to));
                        // However short, it may join two intervals into one.
                        let follows_trouble = matches!(before, Some((_, State::Bad(..))));
                        unknown.extend((whole.length() > self.grace || follows_trouble).then_some(whole));
                    }
                }
            }
        }
        // A sample that fails is often the slowest, and a run that ended now would not have heard of it.
        let heard_by = view.steps_ended + self.pace + SLOWEST_ANSWER;
        let is_awaited = |states: &Vec<(Span, State)>| {
            states
                .last()
                .is_some_and(|(span, _)| span.from < view.steps_ended && view.steps_ended - span.to < SLOWEST_ANSWER)
        };
        let is_early = view.window.to < heard_by && !view.is_closed && subjects.values().any(is_awaited);
        let inconclusive = inconclusive
            .or(is_early
                .then(|| InconclusiveReason { why: "answers are still under way".into(), until: Some(heard_by) }));
        Evidence { observer_gaps, unknown, inconclusive, ..Evidence::of_intervals(self.noun, intervals, self.allowed) }
    }
}
