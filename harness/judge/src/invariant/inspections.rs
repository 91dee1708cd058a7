//! What the invariants on objects share: their looks, and the changes that the steps asked for.

use std::time::Duration;

use rollproof_core::history::{Event, Inspection, Span, Touch};

use super::{InconclusiveReason, View};

/// A failover of the controller-manager, and then the start of its controllers.
const PATIENCE: Duration = Duration::from_secs(90);

/// Nothing is shown until the controller that could do the harm has been at work after the last step.
pub fn unless_at_work<T>(
    view: &View,
    looks: &[(Span, &Inspection<T>)],
    controller: &str,
) -> Option<InconclusiveReason> {
    let is_shown =
        looks.iter().any(|(_, look)| look.answer.ok().is_some() && look.worked_since >= Some(view.steps_ended));
    let why = format!("{controller} not been seen at work after the last step");
    (!is_shown).then(|| InconclusiveReason { why, until: Some(view.steps_ended + PATIENCE) })
}

pub fn touches<'a>(view: &View<'a>) -> Vec<&'a Touch> {
    let touch = |record: &'a rollproof_core::history::Record| match &record.event {
        Event::Touched(touch) => Some(touch),
        _ => None,
    };
    view.records.iter().filter_map(touch).collect()
}
