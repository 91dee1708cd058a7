//! Which of a subject's bad times pass its limit.

use std::ops::Range;
use std::time::Duration;

use rollproof_core::history::Span;
use rollproof_core::value::Share;

use super::Limit;

/// A subject that is bad for most of the time is not well, however short each stretch.
const MOST_OF_THE_TIME: Share = Share::percent(50);
/// A share is taken over a period in which this many stretches of the allowed length stay within it.
const STRETCHES_IN_A_SHARE: u32 = 3;
const BLIP: Duration = Duration::from_secs(1);
const SHORTEST_PERIOD: Duration = Duration::from_secs(60);

/// A bad time, and how much of it counts.
#[derive(Clone, Copy)]
pub struct Counted {
    pub span: Span,
    pub time: Duration,
}

/// Bad times that pass a limit together.
pub struct Excess {
    /// Indices, in order.
    pub members: Vec<usize>,
    /// If it is a share that they pass, which one, and of what period.
    pub share: Option<(Share, Duration)>,
}

impl Limit {
    /// For how long the subject may be bad at once.
    pub fn allowed(self) -> Duration {
        match self {
            Self::Stretch(allowed) | Self::Each(allowed) => allowed,
            Self::Share { .. } | Self::Count { .. } | Self::Never => Duration::ZERO,
        }
    }

    /// If not, it counts what happens, and any unknown time could hide too much of that.
    pub fn is_on_time(self) -> bool {
        !matches!(self, Self::Count { .. } | Self::Never)
    }

    /// `bad` is in order.
    pub fn excesses(self, bad: &[Counted]) -> Vec<Excess> {
        let alone = |index| Excess { members: vec![index], share: None };
        let (long, short): (Vec<_>, Vec<_>) = (0..bad.len()).partition(|index| match self {
            Self::Stretch(allowed) | Self::Each(allowed) => allowed.is_zero() || bad[*index].time > allowed,
            Self::Never => true,
            Self::Share { .. } | Self::Count { .. } => false,
        });
        let together = match self {
            Self::Stretch(stretch) => over_share(bad, &short, MOST_OF_THE_TIME, stretch),
            Self::Share { share, stretch } => {
                // However long a stretch may be, many short ones are no outage that was allowed for.
                let clipped = Vec::from_iter(bad.iter().map(|it| Counted { time: it.time.min(BLIP), ..*it }));
                let scattered = over_share(&clipped, &short, share, BLIP);
                if scattered.is_empty() { over_share(bad, &short, share, stretch) } else { scattered }
            }
            Self::Count { max, per } => {
                let crowded = crowded(bad, per.unwrap_or(Duration::MAX), |range, _| range.len() > max);
                crowded.into_iter().map(|range| Excess { members: range.collect(), share: None }).collect()
            }
            Self::Each(_) | Self::Never => Vec::new(),
        };
        long.into_iter().map(alone).chain(together).collect()
    }
}

fn over_share(all: &[Counted], meant: &[usize], share: Share, stretch: Duration) -> Vec<Excess> {
    let (parts, whole) = (u32::from(share.parts()), u32::from(Share::WHOLE));
    let fitting = stretch.saturating_mul(STRETCHES_IN_A_SHARE * whole).checked_div(parts);
    let period = fitting.unwrap_or_default().max(SHORTEST_PERIOD);
    let (allowed, bad) = (period / whole * parts, Vec::from_iter(meant.iter().map(|index| all[*index])));
    let mut totals = vec![Duration::ZERO];
    totals.extend(bad.iter().scan(Duration::ZERO, |total, counted| {
        *total += counted.time;
        Some(*total)
    }));
    let is_over = |range: &Range<usize>, period: Span| {
        let last = bad[range.end - 1];
        totals[range.end - 1] - totals[range.start] + last.time.min(last.span.overlap(period)) > allowed
    };
    let excess = |range: Range<usize>| Excess { members: meant[range].to_vec(), share: Some((share, period)) };
    crowded(&bad, period, is_over).into_iter().map(excess).collect()
}

/// The runs of `bad` that have too much in some `period`. `is_over` gets those that begin in one, which are never none.
fn crowded(bad: &[Counted], period: Duration, is_over: impl Fn(&Range<usize>, Span) -> bool) -> Vec<Range<usize>> {
    let mut runs = Vec::<Range<usize>>::new();
    for (start, first) in bad.iter().enumerate() {
        let period = Span::new(first.span.from, first.span.from + period);
        let range = start..bad.partition_point(|counted| counted.span.from <= period.to);
        match runs.last_mut() {
            _ if !is_over(&range, period) => {}
            Some(run) if run.end > start => run.end = range.end,
            _ => runs.push(range),
        }
    }
    runs
}
