//! What the invariants on objects share: their inspections, and the changes that the steps asked for.

use std::time::Duration;

use rollproof_core::history::{Event, Inspection, Record, Span, Touch};

use super::{InconclusiveReason, View};

/// A failover of the controller-manager, and then the start of its controllers.
const LONGEST_WAIT: Duration = Duration::from_secs(90);

/// Inconclusive until the controller that could do the harm has been seen working after the last step.
pub fn unless_controller_worked<T>(
    view: &View,
    inspections: &[(Span, &Inspection<T>)],
    controller: &str,
) -> Option<InconclusiveReason> {
    let is_shown = inspections
        .iter()
        .any(|(_, inspection)| inspection.answer.ok().is_some() && inspection.worked_since >= Some(view.steps_ended));
    let why = format!("{controller} not been seen at work after the last step");
    (!is_shown).then(|| InconclusiveReason { why, until: Some(view.steps_ended + LONGEST_WAIT) })
}

pub fn touches<'a>(view: &View<'a>) -> Vec<&'a Touch> {
    let touch = |record: &'a Record| match &record.event {
        Event::Touched(touch) => Some(touch),
        _ => None,
    };
    view.records.iter().filter_map(touch).collect()
}
