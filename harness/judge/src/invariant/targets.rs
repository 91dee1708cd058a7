//! The timelines of a condition that is sampled on the nodes which a scenario names.

use rollproof_core::component::Component;
use rollproof_core::history::{Moment, Span};
use rollproof_core::node::{NodeName, Slot};
use rollproof_core::value::Target;
use rollproof_core::yaml::At;

use super::lifetimes::{Lifetimes, Silence};
use super::series::{Series, by_subject};
use super::{State, Timeline, View};

/// With no `targets`, each node that has run `component` is a subject, whether or not it was sampled.
pub fn timelines(
    series: Series,
    targets: &[At<Target>],
    component: Option<Component>,
    samples: Vec<(Span, (NodeName, State))>,
    view: &View,
) -> Vec<Timeline> {
    let lifetimes = Lifetimes::of(view);
    let mut planned: Vec<_> = targets.iter().filter_map(|target| target.name()).collect();
    planned
        .extend(component.into_iter().filter(|_| targets.is_empty()).flat_map(|c| lifetimes.slots(c)).map(|s| s.node));
    let moves = targets.iter().any(|target| {
        matches!(**target, Target::EtcdLeader | Target::EtcdFollower | Target::Upgrading | Target::HolderOf(_))
    });
    let mut rounds: Vec<Moment> = View::moments(&samples).collect();
    rounds.dedup();
    let answers = samples.iter().filter(|(_, (_, state))| !matches!(state, State::Unknown(_)));
    let of_role = moves.then(|| {
        let restarts = component.map(|component| lifetimes.restarts(component, view)).unwrap_or_default();
        Timeline::new("the node in that role", series.limit)
            .seen(view, answers.map(|(span, _)| span.from), series.pace())
            .absent(restarts)
    });
    let of_node = |(node, mut samples): (NodeName, Vec<(Span, State)>)| {
        let (is_planned, last) = (planned.contains(&node), samples.last().map(|(span, _)| span.from));
        if !is_planned {
            // It is a subject only once its target means it and, if that is a role, while it has the role.
            let first = samples.first().map(|(span, _)| span.from);
            let is_asked = |at: &Moment| samples.binary_search_by_key(at, |(span, _)| span.from).is_ok();
            let others = rounds.iter().filter(|at| Some(**at) < first || (moves && !is_asked(at)));
            let others: Vec<_> = others.map(|at| (Span::instant(*at), State::Absent)).collect();
            samples.extend(others);
            samples.sort_by_key(|(span, _)| span.from);
        }
        let timeline = match component.map(|component| Slot::new(node, component)) {
            Some(slot) => lifetimes.follow(series.timeline(slot, view, &samples), slot, Silence::Restarts, view),
            None => lifetimes.follow_node(series.timeline(node, view, &samples), node, view),
        };
        let lost_role = rounds.iter().copied().find(|at| moves && !is_planned && Some(*at) > last);
        Timeline { retired: timeline.retired.or(lost_role), ..timeline }
    };
    by_subject(planned.iter().copied(), samples).into_iter().map(of_node).chain(of_role).collect()
}
