//! What the invariants on objects share: their inspections, and the changes that the steps asked for.

use std::time::Duration;

use rollproof_core::history::{Event, Inspection, Record, Span, Touch};

use super::view::LONGEST_WAIT;
use super::{InconclusiveReason, Limit, Timeline, View};

/// A failover of the controller-manager, and then the start of its controllers.
const FAILOVER: Duration = Duration::from_secs(90);

/// Harm to an object stays, so each inspection speaks for all the time before it. But it proves nothing until the
/// `controller` that could do the harm has been seen at work after the last step.
pub fn inspected<T>(subject: &str, view: &View, inspections: &[(Span, &Inspection<T>)], controller: &str) -> Timeline {
    let mut answered = inspections.iter().filter(|(_, inspection)| inspection.answer.ok().is_some());
    let last = answered.clone().next_back().map(|(span, _)| span.from);
    let has_worked = answered.any(|(_, inspection)| inspection.worked_since >= Some(view.steps_ended));
    let why = format!("{controller} not been seen at work after the last step");
    let unproved = (!has_worked).then(|| InconclusiveReason { why, until: Some(view.steps_ended + FAILOVER) });
    Timeline::complete(subject, Limit::Never, view, last).at_pace(LONGEST_WAIT).unless(unproved)
}

pub fn touches<'a>(view: &View<'a>) -> Vec<&'a Touch> {
    let touch = |record: &'a Record| match &record.event {
        Event::Touched(touch) => Some(touch),
        _ => None,
    };
    view.records.iter().filter_map(touch).collect()
}
