//! Judges `workloads-undisturbed`: no pod of a Deployment, StatefulSet or DaemonSet is replaced or restarted, and none of them
//! gets a new revision, unless a step asked for it or acted on the pod's node.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use rollproof_core::component::Component;
use rollproof_core::history::{Event, Moment, ObjectName, PodState, Span, Workload};
use rollproof_core::text::{count, list};
use rollproof_scenario::invariant::WorkloadsUndisturbed;

use super::inspections::{touches, unless_controller_worked};
use super::{Evidence, Finding, InconclusiveReason, Rule, View};

const NEXT_INSPECTION: Duration = Duration::from_secs(30);

/// When a rollout or a fault first acted on each node.
fn node_disruptions(view: &View) -> BTreeMap<String, Moment> {
    let mut first = BTreeMap::new();
    let (mut began, mut latest) = (BTreeMap::new(), None);
    for record in view.records {
        let (nodes, at) = match &record.event {
            Event::StepBegan { step, .. } => {
                began.insert(step, record.at);
                latest = Some(record.at);
                continue;
            }
            // A phase is recorded when it is done, and its work begins at the one before.
            Event::Phase { node, .. } => (std::slice::from_ref(node), latest),
            Event::FaultBegan { step, nodes, .. } => (&nodes[..], began.get(step).copied()),
            _ => continue,
        };
        for node in nodes {
            first.entry(node.to_string()).or_insert(at.unwrap_or(record.at));
        }
    }
    first
}

/// What has happened to a workload from one inspection to the next, if anything.
fn disturbance(before: &Workload, now: &Workload, is_excused: impl Fn(&PodState) -> bool) -> Option<String> {
    let change = |pod: &PodState| match now.pods.iter().find(|current| current.uid == pod.uid) {
        None => Some(format!("its pod {} was replaced", pod.name)),
        Some(current) => (current.restarts > pod.restarts).then(|| format!("its pod {} was restarted", pod.name)),
    };
    let revisions = now.revisions.iter().filter(|revision| !before.revisions.contains(revision));
    let pods = before.pods.iter().filter(|pod| !is_excused(pod)).filter_map(change);
    let all: Vec<_> = pods.chain(revisions.map(|revision| format!("it got the new revision {revision}"))).collect();
    (!all.is_empty()).then(|| list(all))
}

impl Rule for WorkloadsUndisturbed {
    fn assess(&self, view: &View) -> Evidence {
        // The last inspection before the window is where it starts from.
        let whole = View { window: Span::new(Moment::default(), view.window.to), ..*view };
        let mut inspections = whole.samples(|event| match event {
            Event::Workloads(inspection) if inspection.answer.ok().is_some() => Some((inspection.sent, inspection)),
            _ => None,
        });
        inspections.drain(..inspections.partition_point(|(span, _)| span.from < view.window.from).saturating_sub(1));
        let (touches, node_disruptions) = (touches(view), node_disruptions(view));
        let (mut last_absent_at, mut previous) = (BTreeMap::new(), Moment::default());
        let mut first_signs = BTreeMap::new();
        let mut settled = BTreeMap::<&str, (Moment, &Workload)>::new();
        let (mut breaches, mut pods) = (BTreeMap::<&ObjectName, Finding>::new(), BTreeSet::new());
        for (span, all) in inspections.iter().filter_map(|(span, inspection)| Some((*span, inspection.answer.ok()?))) {
            for pod in all.iter().flat_map(|workload| &workload.pods) {
                last_absent_at.entry(&pod.uid).or_insert(previous);
            }
            previous = span.from;
            let asked = || touches.iter().filter(|touch| touch.sent <= span.to);
            let is_left_alone = |Workload { name, generation, .. }: &Workload| {
                let namespace = name.namespace.as_deref().unwrap_or_default();
                !asked().any(|touch| touch.deletes && touch.concerns("Namespace", None, namespace))
                    && (generation.is_some() || !asked().any(|touch| touch.is_of(name)))
            };
            let is_excused = |owner: &ObjectName, pod: &PodState| {
                let is_disrupted = |node: &String| {
                    node_disruptions.get(node).is_some_and(|at| *at <= span.to)
                        || asked().any(|touch| touch.concerns("Node", None, node))
                };
                // A StatefulSet's next pod has the same name.
                let mut since_creation =
                    asked().filter(|touch| last_absent_at.get(&pod.uid).is_none_or(|at| touch.sent >= *at));
                since_creation.any(|touch| touch.concerns("Pod", owner.namespace.as_deref(), &pod.name))
                    || pod.node.iter().any(is_disrupted)
            };
            settled.retain(|uid, (since, before)| {
                let now = all.iter().find(|now| now.uid == *uid);
                let is_same = now.map_or(before.generation.is_none(), |now| now.generation == before.generation);
                let harm = now.map_or(Some("it was deleted".to_owned()), |now| {
                    disturbance(before, now, |pod| is_excused(&now.name, pod))
                });
                if let Some(harm) = harm.filter(|_| is_same && is_left_alone(before)) {
                    first_signs.entry(&before.name).or_insert(span);
                    let from = breaches.get(&before.name).map_or(*since, |earlier| earlier.span.from);
                    let (what, culprit) = (
                        format!("{}: {harm}", before.name),
                        view.active_instance(Component::ControllerManager, span.to),
                    );
                    let finding = Finding { span: Span::new(from.max(view.window.from), span.to), what, culprit };
                    // A new revision comes first, and the pods may follow an inspection later.
                    if breaches.get(&before.name).is_none_or(|earlier| earlier.what.len() < finding.what.len()) {
                        breaches.insert(&before.name, finding);
                    }
                }
                is_same
            });
            for workload in all.iter().filter(|workload| workload.is_settled && !breaches.contains_key(&workload.name))
            {
                pods.extend(workload.pods.iter().map(|pod| (&workload.uid, &pod.uid)));
                settled.insert(&workload.uid, (span.from, workload));
            }
        }
        // A run ends when it has its verdict, so the first sign waits for one more inspection, which names the pods.
        let is_fresh =
            |name: &ObjectName| !view.is_closed && first_signs.get(name) == inspections.last().map(|(span, _)| span);
        let fresh = breaches.extract_if(.., |name, _| is_fresh(name)).last().map(|(_, finding)| InconclusiveReason {
            why: finding.what,
            until: Some(finding.span.to + NEXT_INSPECTION),
        });
        let judged = BTreeSet::from_iter(pods.iter().map(|(workload, _)| workload)).len();
        let idle = (judged == 0).then(|| InconclusiveReason::permanent("no workload had all its pods"));
        Evidence {
            summary: format!(
                "{} of {} disturbed, with {}",
                breaches.len(),
                count(judged, "workload"),
                count(pods.len(), "pod")
            ),
            breaches: breaches.into_values().collect(),
            inconclusive: unless_controller_worked(view, &inspections, "the workloads' controllers have")
                .or(fresh)
                .or(idle),
            ..Evidence::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use rollproof_core::history::{Answer, Inspection, Phase, Touch};
    use rollproof_core::node::NodeName;

    use super::*;
    use crate::invariant::Verdict::*;
    use crate::invariant::fixture::*;

    const RULE: &str = "workloads-undisturbed";

    /// `change` comes at 20 s.
    fn history(change: impl Fn(&mut Workload), works_until: f64) -> History {
        History::lasting(60.0).polls(|at, sent| {
            let pod = PodState { name: "db-0".into(), uid: "1".into(), node: Some("worker-1".into()), restarts: 0 };
            let name = ObjectName { kind: "StatefulSet".into(), namespace: Some("a".into()), name: "db".into() };
            let (revisions, pods) = (vec!["db-1".into()], vec![pod]);
            let mut workload =
                Workload { name, uid: "0".into(), generation: Some(1), is_settled: true, revisions, pods };
            if at >= 20.0 {
                change(&mut workload);
            }
            let worked_since = Some(moment(at.min(works_until)));
            Some(Event::Workloads(Inspection { sent, worked_since, answer: Answer::Ok(vec![workload]) }))
        })
    }

    #[test]
    fn a_new_pod_a_restart_and_a_new_revision_each_violate() {
        history(|_| (), 60.0).judge(RULE, Held);
        let replaced = history(|workload| workload.pods[0].uid = "2".into(), 60.0).judge(RULE, Violated);
        assert_eq!(replaced.violations[0].what, "StatefulSet a/db: its pod db-0 was replaced");
        history(|workload| workload.pods[0].restarts = 1, 60.0).judge(RULE, Violated);
        history(|workload| workload.revisions.push("db-2".into()), 60.0).judge(RULE, Violated);
    }

    #[test]
    fn what_was_asked_for_is_no_disturbance() {
        let replaced = || history(|workload| workload.pods[0].uid = "2".into(), 60.0);
        history(|workload| (workload.generation, workload.pods[0].uid) = (Some(2), "2".into()), 60.0).judge(RULE, Held);
        replaced()
            .with(
                19.0,
                Event::Touched(Touch {
                    sent: moment(19.0),
                    kind: "pods".into(),
                    namespace: Some("a".into()),
                    name: Some("db-0".into()),
                    deletes: true,
                }),
            )
            .judge(RULE, Held);
        replaced().with(19.0, Event::Phase { node: NodeName::Worker(1), phase: Phase::Drained }).judge(RULE, Held);
        replaced().with(19.0, Event::Phase { node: CP1, phase: Phase::Drained }).judge(RULE, Violated);
    }

    #[test]
    fn controllers_that_have_not_worked_since_the_steps_show_nothing() {
        assert!(history(|_| (), 50.0).judge(RULE, Inconclusive).pending.is_some());
    }
}
