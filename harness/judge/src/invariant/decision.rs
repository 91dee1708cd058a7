//! Holds one subject's timeline to its limit. Every verdict is made of these decisions.

use std::time::Duration;

use rollproof_core::history::{Moment, Span};
use rollproof_core::text::seconds;

use super::limit::{Counted, Excess};
use super::spans::{time_in, without};
use super::timeline::Stretch;
use super::view::LONGEST_WAIT;
use super::{Finding, Gap, HostContention, InconclusiveReason, Limit, State, Timeline, View};

/// An observer that was away for longer than this may have missed what must never happen, however wide the limit.
const LONGEST_OBSERVER_GAP: Duration = Duration::from_secs(5);
/// Some work is always under way, so a wait that began this close to the end is no sign of trouble.
const LAST_MOMENT: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Decision {
    /// Every bad time, however short.
    pub stretches: Vec<Finding>,
    /// What was seen to pass the limit.
    pub excesses: Vec<Finding>,
    /// The longest good time between two of the bad times that make them up.
    pub longest_pause: Duration,
    /// The end of the last of those times that was wrong, and not late.
    pub wrong_until: Option<Moment>,
    /// What passes the limit even after host contention is allowed for.
    pub violations: Vec<Finding>,
    /// When the limit may have been passed, and why that is not known.
    pub doubts: Vec<(Span, String)>,
    /// Why the subject is not known to be good at the end.
    pub open: Vec<InconclusiveReason>,
    pub was_ever_good: bool,
}

impl Decision {
    pub fn merge(mut self, other: Self) -> Self {
        self.stretches.extend(other.stretches);
        self.excesses.extend(other.excesses);
        self.violations.extend(other.violations);
        self.doubts.extend(other.doubts);
        self.open.extend(other.open);
        Self {
            longest_pause: self.longest_pause.max(other.longest_pause),
            wrong_until: self.wrong_until.max(other.wrong_until),
            was_ever_good: self.was_ever_good || other.was_ever_good,
            ..self
        }
    }
}

/// A timeline, with its unknown time worked out.
struct Subject<'a> {
    timeline: &'a Timeline,
    bad: Vec<Stretch<'a>>,
    window: Span,
    not_asked: Vec<Span>,
    unknown: Vec<Span>,
    /// It was good after the last step, and the next sample was not yet due at the end.
    ends_good: bool,
}

pub fn decide(timeline: &Timeline, view: &View, contention: &HostContention) -> Decision {
    let subject = Subject::of(timeline, view);
    let seen = subject.bad.iter().map(|stretch| Some(subject.seen(stretch)));
    let (excesses, members) = subject.excesses(seen);
    let wrong = timeline.spans(|state| matches!(state, State::Wrong(_)));
    let mut decision = Decision {
        wrong_until: wrong.iter().rfind(|span| !span.among(&members).is_empty()).map(|span| span.to),
        was_ever_good: timeline.intervals.iter().any(|(_, state)| *state == State::Good),
        stretches: subject.bad.iter().map(Stretch::finding).collect(),
        longest_pause: members.array_windows().map(|[a, b]| b.from - a.to).max().unwrap_or_default(),
        ..Decision::default()
    };
    if !excesses.is_empty() {
        decision.violations = subject.excesses(subject.bad.iter().map(|bad| subject.unexcused(bad, contention))).0;
        let stands = Span::union(decision.violations.iter().map(|violation| violation.span));
        let excused = excesses.iter().filter(|excess| excess.span.among(&stands).is_empty());
        decision.doubts.extend(excused.map(|excess| (excess.span, contention.may_explain(excess.span, &excess.what))));
    }
    let at_worst = Span::union(subject.bad.iter().map(|stretch| stretch.span).chain(subject.unknown.iter().copied()));
    decision.doubts.extend(subject.could_hide(&at_worst).map(|gap| (gap, subject.describe(gap, contention))));
    decision.open.extend(timeline.unproved.clone());
    if !view.is_closed && timeline.retired.is_none_or(|at| at > view.window.to) {
        decision.open.extend(subject.open(&at_worst, view, contention));
    }
    Decision { excesses, ..decision }
}

impl<'a> Subject<'a> {
    fn of(timeline: &'a Timeline, view: &View) -> Self {
        let window = Span::new(view.window.from, timeline.retired.map_or(view.window.to, |at| at.min(view.window.to)));
        let (bad, mut good) = (timeline.stretches(), timeline.spans(|state| *state == State::Good));
        let last_bad = bad.last().filter(|_| matches!(timeline.limit, Limit::Stretch(_))).map(|last| last.span.to);
        let is_current = |last: &&mut Span| window.to - last.to <= timeline.pace && last_bad <= Some(last.to);
        let last_good = good.last_mut().filter(is_current).map(|last| {
            let seen = last.to;
            last.to = seen.max(window.to);
            seen
        });
        let changes = timeline.spans(|state| *state == State::Unknown(Gap::Change));
        let absent = without(&timeline.spans(|state| *state == State::Absent), &changes);
        let in_window = |spans: Vec<Span>| {
            let parts = window.among(&spans).iter().map(|s| Span::new(s.from.max(window.from), s.to.min(window.to)));
            without(&parts.collect::<Vec<_>>(), &absent)
        };
        let not_asked = in_window(timeline.spans(|state| *state == State::Unknown(Gap::NotAsked)));
        let unseen = without(&[window], &good).into_iter();
        let unseen = Span::union(unseen.chain(timeline.spans(|state| matches!(state, State::Unknown(_)))));
        let unseen = without(&unseen, &Span::union(bad.iter().map(|stretch| stretch.span)));
        let unknown = in_window(Span::union(unseen.into_iter().chain(not_asked.iter().copied())));
        Self { timeline, bad, window, not_asked, unknown, ends_good: last_good >= Some(view.steps_ended) }
    }

    /// Only what was observed counts against the cluster.
    fn seen(&self, stretch: &Stretch) -> Counted {
        Counted {
            span: stretch.span,
            time: stretch.span.length().saturating_sub(time_in(&self.not_asked, stretch.span)),
        }
    }

    /// What is left of it once host contention is allowed for.
    fn unexcused(&self, stretch: &Stretch, contention: &HostContention) -> Option<Counted> {
        let (seen, limit) = (self.seen(stretch), self.timeline.limit);
        let parts = |is_late| stretch.parts.iter().filter(move |(_, state)| matches!(state, State::Late(_)) == is_late);
        let wrong = Span::union(parts(false).map(|(span, _)| *span));
        if limit.allowed().is_zero() && !matches!(limit, Limit::Share { .. }) {
            let is_excused = || seen.time < stretch.span.length() / 2 || contention.could_cause(stretch.span);
            return (!wrong.is_empty() || !is_excused()).then_some(seen);
        }
        let spared = Span::union(wrong.into_iter().chain(stretch.span.among(&self.not_asked).iter().copied()));
        let excuse = parts(true).map(|(span, _)| contention.excuse(&without(&[*span], &spared), limit.allowed()));
        let time = seen.time.saturating_sub(excuse.sum());
        (!time.is_zero()).then_some(Counted { time, ..seen })
    }

    /// From what counts of each bad time, if anything does. Also returns the times that make them up.
    fn excesses(&self, counted: impl Iterator<Item = Option<Counted>>) -> (Vec<Finding>, Vec<Span>) {
        let (bad, counted): (Vec<_>, Vec<_>) = self.bad.iter().zip(counted).filter_map(|(b, c)| Some((b, c?))).unzip();
        let excesses = self.timeline.limit.excesses(&counted);
        let finding = |Excess { members, share }: &Excess| {
            let (first, last) = (bad[*members.first()?].finding(), bad[*members.last()?]);
            let what = match (share, members.len()) {
                (Some((share, period)), times) => {
                    format!("{}; {times} times in all, for over {share} of {}", first.what, seconds(*period))
                }
                (None, 1) => first.what,
                (None, times) => format!("{}; {times} times in all", first.what),
            };
            let to = if matches!(self.timeline.limit, Limit::Count { .. }) { last.span.from } else { last.span.to };
            Some(Finding { span: Span::new(first.span.from, to), what, ..first })
        };
        let members = excesses.iter().flat_map(|excess| &excess.members).map(|index| bad[*index].span);
        (excesses.iter().filter_map(finding).collect(), Span::union(members))
    }

    /// The unknown times that could hide a violation.
    fn could_hide(&self, at_worst: &[Span]) -> impl Iterator<Item = Span> {
        let limit = self.timeline.limit;
        let counted: Vec<_> = at_worst.iter().map(|span| Counted { span: *span, time: span.length() }).collect();
        let excesses = limit.excesses(&counted).into_iter().flat_map(|excess| excess.members);
        let mut suspect: Vec<_> = excesses.map(|index| at_worst[index]).collect();
        suspect.extend(self.not_asked.iter().filter(|gap| gap.length() > LONGEST_OBSERVER_GAP));
        let is_mostly_unknown = time_in(&self.unknown, self.window) > limit.allowed().max(self.window.length() / 2);
        suspect.extend((is_mostly_unknown || !limit.is_on_time()).then_some(self.window));
        let suspect = Span::union(suspect);
        self.unknown.iter().copied().filter(move |gap| !time_in(&suspect, *gap).is_zero())
    }

    fn describe(&self, gap: Span, contention: &HostContention) -> String {
        let subject = &self.timeline.subject;
        let why = match time_in(&self.not_asked, gap) > gap.length() / 2 {
            true => format!("the observer of {subject} has a gap {gap}"),
            false => format!("nothing is known of {subject} {gap}"),
        };
        contention.starvation(gap).map_or(why.clone(), |starvation| format!("{why}; {starvation}"))
    }

    fn open(&self, at_worst: &[Span], view: &View, contention: &HostContention) -> Option<InconclusiveReason> {
        let (Timeline { subject, limit, pace, .. }, end) = (self.timeline, self.window.to);
        let trouble = match limit {
            Limit::Stretch(_) => at_worst.last(),
            Limit::Each(_) => at_worst.last().filter(|last| last.length() > LAST_MOMENT),
            Limit::Share { .. } | Limit::Count { .. } | Limit::Never => self.unknown.last(),
        };
        let trouble = trouble.copied().filter(|last| last.to >= end);
        if self.ends_good && trouble.is_none() {
            return None;
        }
        let bad = trouble.and_then(|span| self.bad.iter().find(|bad| bad.span.to >= span.from));
        let why = match bad.filter(|_| limit.is_on_time()) {
            Some(bad) => format!("still going on at the end: {}", bad.reason.what),
            None => format!("{subject} was not seen to be well at the end"),
        };
        let due = trouble.map(|span| span.from + limit.allowed() + contention.excuse(&[span], limit.allowed()));
        let due = due.filter(|_| limit.allowed() < Duration::MAX).unwrap_or_default();
        Some(InconclusiveReason { why, until: Some(due.max(view.steps_ended) + *pace + LONGEST_WAIT) })
    }
}
