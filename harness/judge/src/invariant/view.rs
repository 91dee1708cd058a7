//! The part of a history that is being judged.

use std::time::Duration;

use rollproof_core::component::Component;
use rollproof_core::history::{Asked, Event, Moment, Record, Records, Span, Stage, stage_start};
use rollproof_core::node::{NodeName, Slot};

use rollproof_scenario::invariant::Invariant;

use super::InconclusiveReason;

/// Observers ask several times a second. This long without a sample is a gap.
pub const OBSERVER_GAP: Duration = Duration::from_millis(1500);

/// How long after the steps it is worth waiting for samples. Longer than any observer's timeout.
pub const LONGEST_WAIT: Duration = Duration::from_secs(15);

const FEWEST_SAMPLES: usize = 5;

#[derive(Clone, Copy)]
pub struct View<'a> {
    /// All but the requests.
    pub records: &'a [Record],
    pub(super) asked: &'a [Asked],
    pub window: Span,
    /// When the last step was done.
    pub steps_ended: Moment,
    /// The window ended before the run did, so what goes on at its end is no concern of its verdict.
    pub is_closed: bool,
    /// The name of the invariant that is being judged.
    pub invariant_name: &'a str,
}

impl<'a> View<'a> {
    /// From when the cluster was up until the observers stopped. `None` if it never came up.
    pub fn of_run(Records { events: records, requests: asked, end }: &'a Records) -> Option<Self> {
        let from = stage_start(records, Stage::Stepping)?;
        let stopped = stage_start(records, Stage::Auditing).or_else(|| stage_start(records, Stage::TearingDown));
        let to = stopped.unwrap_or(*end);
        let steps_ended = stage_start(records, Stage::Settling).unwrap_or(to);
        Some(Self { records, asked, window: Span::new(from, to), steps_ended, is_closed: false, invariant_name: "" })
    }

    /// As [`Self::of_run`], of the last of several runs that have performed their steps on one cluster.
    pub fn of_last_episode(records: &'a Records) -> Option<Self> {
        let (whole, mut latest) = (Self::of_run(records)?, records.events.iter().rev());
        let steps_ended = latest.find(|record| record.event == Event::Stage(Stage::Settling))?.at;
        let from = latest.find(|record| record.event == Event::Stage(Stage::Stepping))?.at;
        Some(Self { window: Span::new(from, whole.window.to), steps_ended, ..whole })
    }

    pub fn since(&self, from: Moment) -> Self {
        Self { window: Span::new(from, self.window.to), steps_ended: self.steps_ended.max(from), ..*self }
    }

    fn before_the_steps(&self) -> impl Iterator<Item = &'a Event> {
        self.records.iter().map(|record| &record.event).take_while(|event| **event != Event::Stage(Stage::Stepping))
    }

    /// Whether the cluster is external, so that its processes cannot be seen.
    pub fn is_external(&self) -> bool {
        self.before_the_steps().any(|event| matches!(event, Event::External { .. }))
    }

    pub fn is_read_only(&self) -> bool {
        self.before_the_steps().any(|event| matches!(event, Event::External { read_only: true, .. } | Event::Quiet {}))
    }

    /// Why the invariant of this name cannot be observed, if it cannot.
    pub fn why_unobservable(&self, name: &str) -> Option<&'a str> {
        self.records.iter().find_map(|record| match &record.event {
            Event::Unobservable { invariant, why } if invariant == name => Some(why.as_str()),
            _ => None,
        })
    }

    /// Whether the history is of a release that did not record what later ones do, so that its lack proves nothing.
    pub fn is_format_1(&self) -> bool {
        !matches!(self.records.first(), Some(Record { event: Event::Run(run), .. }) if run.format > 1)
    }

    /// Samples that were taken for other settings say nothing of these.
    pub fn was_observed_for(&self, wanted: &Invariant) -> bool {
        let Some(digest) = wanted.observed_settings().filter(|_| !self.is_format_1()) else { return true };
        self.before_the_steps().any(|event| {
            matches!(event, Event::Observing { invariant, settings } if invariant == wanted.name() && *settings == digest)
        })
    }

    /// Inconclusive, unless one of `samples` was taken after the last step.
    pub fn none_at_the_end<T>(&self, samples: &[(Span, T)], what: &str) -> Option<InconclusiveReason> {
        let is_seen = samples.last().is_some_and(|(span, _)| span.from >= self.steps_ended);
        (!is_seen).then(|| self.inconclusive_for_now(format!("{what} after the last step")))
    }

    /// The log to open for what `component` left undone at `moment`: that of the lease's holder, or of the last to start.
    pub fn active_instance(&self, component: Component, moment: Moment) -> Option<Slot> {
        let earlier = &self.records[..self.records.partition_point(|record| record.at <= moment)];
        let before = || earlier.iter().rev().map(|record| &record.event);
        let leases = before().find_map(|event| match event {
            Event::Leases(leases) => leases.answer.ok(),
            _ => None,
        });
        let holder = leases.into_iter().flatten().find(|lease| lease.name == component.name());
        let holder = holder.and_then(|lease| NodeName::of_holder(lease.holder.as_ref()?));
        let mut ended = Vec::new();
        holder.map(|node| Slot::new(node, component)).or_else(|| {
            before().find_map(|event| match event {
                Event::ProcessStarted { slot, .. } if slot.component == component && !ended.contains(slot) => {
                    Some(*slot)
                }
                Event::ProcessExited { slot, .. } => {
                    ended.push(*slot);
                    None
                }
                _ => None,
            })
        })
    }

    /// The events that happened in the window.
    pub fn events(&self) -> impl Iterator<Item = (Moment, &'a Event)> {
        let window = self.window;
        self.records.iter().filter(move |record| window.contains(record.at)).map(|record| (record.at, &record.event))
    }

    /// The samples that were asked for in the window, in that order, each with the time from request to answer.
    pub fn samples<T>(&self, pick: impl Fn(&'a Event) -> Option<(Moment, T)>) -> Vec<(Span, T)> {
        let picked = self.records.iter().filter_map(|record| {
            let (sent, sample) = pick(&record.event).filter(|(sent, _)| self.window.contains(*sent))?;
            Some((Span::new(sent, record.at), sample))
        });
        let mut samples: Vec<_> = picked.collect();
        samples.sort_by_key(|(span, _)| span.from);
        samples
    }

    /// The requests that were sent in the window, in the order of their answers.
    pub fn requests(&self) -> impl Iterator<Item = &'a Asked> + use<'a> {
        let window = self.window;
        self.asked.iter().filter(move |request| window.contains(request.span.from))
    }

    /// As [`Self::samples`], of the requests.
    pub fn request_samples<T>(&self, pick: impl Fn(&'a Asked) -> Option<T>) -> Vec<(Span, T)> {
        let mut samples: Vec<_> = self.requests().filter_map(|request| Some((request.span, pick(request)?))).collect();
        samples.sort_unstable_by_key(|(span, _)| *span);
        samples
    }

    /// As [`Self::gaps`], from the times of the samples in any order.
    pub fn gaps_among(&self, asked: impl Iterator<Item = Moment>, longest: Duration) -> Vec<Span> {
        let mut moments: Vec<_> = asked.chain([self.window.from, self.window.to]).collect();
        moments.sort_unstable();
        moments.array_windows().map(|[from, to]| Span::new(*from, *to)).filter(|gap| gap.length() > longest).collect()
    }

    /// The stretches of the window, longer than `longest`, in which none of the samples was asked for.
    pub fn gaps<T>(&self, samples: &[(Span, T)], longest: Duration) -> Vec<Span> {
        let asked = || samples.iter().map(|(span, _)| span.from);
        let stretches = std::iter::once(self.window.from).chain(asked()).zip(asked().chain([self.window.to]));
        stretches.map(|(from, to)| Span::new(from, to)).filter(|gap| gap.length() > longest).collect()
    }

    /// When each of `samples` was asked for.
    pub fn moments<T>(samples: &[(Span, T)]) -> impl Iterator<Item = Moment> {
        samples.iter().map(|(span, _)| span.from)
    }

    pub fn too_few(&self, count: usize, samples: &str) -> Option<InconclusiveReason> {
        (count < FEWEST_SAMPLES).then(|| self.inconclusive_for_now(format!("too few {samples}: {count}")))
    }

    /// A reason that a few more samples may remove.
    pub fn inconclusive_for_now(&self, why: String) -> InconclusiveReason {
        InconclusiveReason { why, until: Some(self.steps_ended + LONGEST_WAIT) }
    }
}
