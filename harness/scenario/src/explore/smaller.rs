//! The plans to try in place of one that breaks something. Each is as survivable as the plan itself.

use super::{Activity, Episode, Fault, Plan, Space, When};

impl Space {
    /// The episode at `place` by itself and, if it comes first anyway, without the scenario's steps.
    pub fn narrowed(&self, plan: &Plan, place: usize) -> Plan {
        let mut alone = plan.keeping(|other| other == place);
        alone.is_alone = !alone.episodes.is_empty() && alone.episodes.iter().all(|one| one.when == When::Before);
        alone
    }

    /// Those that drop the most come first.
    pub fn smaller(&self, plan: &Plan) -> Vec<Plan> {
        let count = plan.episodes.len();
        let is_all_before = count > 0 && plan.episodes.iter().all(|episode| episode.when == When::Before);
        let mut all = vec![Plan { is_alone: is_all_before, ..plan.clone() }];
        all.extend([plan.keeping(|place| place >= count / 2), plan.keeping(|place| place < count / 2)]);
        all.extend((0..count).rev().map(|dropped| plan.keeping(|place| place != dropped)));
        all.extend([Plan { snapshots_often: false, ..plan.clone() }, Plan { members: None, ..plan.clone() }]);
        for (place, Episode { when, activity }) in plan.episodes.iter().enumerate() {
            for activity in simpler(activity) {
                let mut changed = plan.clone();
                changed.episodes.splice(place..=place, [Episode { when: *when, activity }]);
                all.push(changed);
            }
        }
        let mut distinct = Vec::new();
        for mut other in all {
            other.is_alone &= !other.episodes.is_empty();
            if other != *plan && !distinct.contains(&other) && self.fit(other.clone()) == other {
                distinct.push(other);
            }
        }
        // The scenario's own steps are most of a run, so they do not come back for want of an episode.
        distinct.retain(|other| other.is_alone || !plan.is_alone);
        distinct
    }
}

fn simpler(activity: &Activity) -> Vec<Activity> {
    match activity {
        Activity::Clients(operations) => {
            let sizes = std::iter::successors(Some(operations.len() / 2), |size| Some(size / 2));
            let without = |size: usize| {
                let starts = (0..operations.len()).step_by(size).rev();
                starts.map(move |start| {
                    let (before, after) = (operations.iter().take(start), operations.iter().skip(start + size));
                    Activity::Clients(before.chain(after).cloned().collect())
                })
            };
            sizes.take_while(|size| *size > 0).flat_map(without).collect()
        }
        Activity::Fault(fault) => {
            let simpler = [Fault { writes: 0, ..fault.clone() }, Fault { ends_in_kill: false, ..fault.clone() }];
            simpler.map(Activity::Fault).into()
        }
        Activity::Join { .. } => vec![Activity::Join { leads: false }],
        Activity::ForceNewCluster { .. } => vec![Activity::ForceNewCluster { loses_learner: false }],
        Activity::MoveLeader | Activity::Defragment(_) | Activity::Learner | Activity::Wipe => Vec::new(),
    }
}
