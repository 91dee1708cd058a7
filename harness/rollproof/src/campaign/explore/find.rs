//! One way in which runs broke: first confirmed on fresh clusters, then shrunk.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use rollproof_core::history::{Event, Record, StepDetails};
use rollproof_judge::explore::{Sighting, Symptom};
use rollproof_judge::report::RunRecord;
use rollproof_scenario::explore::{Plan, Space};

/// How many later sightings of a find that did not come again are tried in their turn.
const MOST_ROUNDS: usize = 3;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Find {
    /// A digest of the scenario around which it was found.
    pub scenario: String,
    /// The smallest run that showed it.
    pub example: Example,
    /// Of the run in which it was first seen.
    pub first_seed: u64,
    /// How many runs of the search showed it. None if it is carried over from another scenario.
    pub sightings: usize,
    /// How many fresh clusters were given a plan of it, and how many of those showed it.
    pub trials: usize,
    pub repeats: usize,
    /// Trials that showed nothing either way.
    undecided: usize,
    /// What else broke in each of those.
    effects: Vec<Symptom>,
    /// The plans to try, in order.
    due: Vec<Plan>,
    passed: Vec<Plan>,
    #[serde(skip)]
    pub is_being_tried: bool,
}

/// All that its report needs, so that the corpus is whole without the runs' folders.
#[derive(Clone, Serialize, Deserialize)]
pub struct Example {
    pub plan: Plan,
    pub seed: u64,
    pub sighting: Sighting,
    pub violated: Vec<String>,
    pub versions: String,
    pub steps: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    Unconfirmed,
    Confirmed,
    /// Confirmed, and nothing more can be dropped.
    Shrunk,
}

/// What was done, without the waits for it to take effect.
fn steps_of(records: &[Record]) -> Vec<String> {
    let mut steps = IndexMap::<String, String>::new();
    for record in records {
        match &record.event {
            Event::StepBegan { step, what, .. } => drop(steps.insert(step.clone(), what.clone())),
            Event::StepDetails(StepDetails { step, details }) => {
                steps.get_mut(step).into_iter().for_each(|it| *it = format!("{} {details}", name_of(it)));
            }
            Event::FaultProved { step, proof } => {
                steps.get_mut(step).into_iter().for_each(|it| *it += &format!(" ({proof})"))
            }
            Event::FaultHealed { step, .. } => {
                let undone = steps.get(step).map(|it| format!("undo {}", name_of(it)));
                steps.extend(undone.map(|undone| (format!("{step} undone"), undone)));
            }
            _ => {}
        }
    }
    let is_told = |step: &String| {
        !["sequence", "repeat", "wait", "expect", "heal"].contains(&name_of(step)) && step != "observe 0s"
    };
    let told: Vec<_> = steps.into_values().filter(is_told).collect();
    let once = |same: &[String]| {
        let first = same.first()?;
        Some(if same.len() > 1 { format!("{} times: {first}", same.len()) } else { first.clone() })
    };
    told.chunk_by(PartialEq::eq).filter_map(once).collect()
}

fn name_of(step: &str) -> &str {
    step.split(' ').next().unwrap_or_default()
}

impl Example {
    pub fn of(plan: &Plan, run: &RunRecord, sighting: &Sighting) -> Self {
        Self {
            plan: plan.clone(),
            seed: run.run.seed,
            sighting: sighting.clone(),
            violated: run.result.violated().into_iter().map(str::to_owned).collect(),
            versions: run.result.versions.to_string(),
            steps: steps_of(&run.records.events),
        }
    }

    /// Its episode alone is quickest. Each try has more of the plan, since that episode may only have come before.
    fn confirmations(&self, space: &Space) -> Vec<Plan> {
        let place = self.sighting.episode;
        let alone = place.map_or_else(|| self.plan.keeping(|_| false), |place| space.narrowed(&self.plan, place));
        let with_steps = Plan { is_alone: false, ..alone.clone() };
        vec![alone, with_steps, self.plan.keeping(|other| Some(other) <= place), self.plan.clone()]
    }
}

impl Find {
    pub fn new(scenario: &str, example: Example, space: &Space) -> Self {
        Self {
            scenario: scenario.to_owned(),
            first_seed: example.seed,
            sightings: 1,
            trials: 0,
            repeats: 0,
            undecided: 0,
            effects: Vec::new(),
            due: example.confirmations(space),
            passed: Vec::new(),
            is_being_tried: false,
            example,
        }
    }

    pub fn carried_over(self, scenario: &str, space: &Space) -> Self {
        let plan = space.fit(self.example.plan.clone());
        Self { sightings: 0, due: vec![plan.clone(), plan], ..Self::new(scenario, self.example, space) }
    }

    pub fn symptom(&self) -> &Symptom {
        &self.example.sighting.symptom
    }

    pub fn state(&self) -> State {
        match (self.repeats, self.due.is_empty()) {
            (0, _) => State::Unconfirmed,
            (_, false) => State::Confirmed,
            (_, true) => State::Shrunk,
        }
    }

    /// Whether it was found around another scenario, and has not come again around this one.
    pub fn is_gone(&self) -> bool {
        self.sightings + self.repeats + self.undecided == 0 && self.due.is_empty()
    }

    pub(super) fn progress(&self) -> (State, usize) {
        (self.state(), self.trials)
    }

    pub fn next_plan(&self, most_trials: usize) -> Option<&Plan> {
        self.due.first().filter(|_| !self.is_being_tried && (self.repeats == 0 || self.trials < most_trials))
    }

    pub fn note_undecided(&mut self) {
        self.undecided += 1;
    }

    pub fn skip_plan(&mut self) {
        self.due.drain(..self.due.len().min(1));
    }

    /// Whether `symptom` is known to come with this one, in a run that showed `all` these.
    pub fn explains(&self, symptom: &Symptom, all: &[Sighting]) -> bool {
        self.effects.contains(symptom) && all.iter().any(|it| it.symptom == *self.symptom())
    }

    /// Whether it has been seen only beside `other`, as one of its effects.
    pub fn follows_from(&self, other: &Self) -> bool {
        self.first_seed == other.first_seed
            && self.sightings == 1
            && self.trials == 0
            && other.effects.contains(self.symptom())
    }

    pub fn seen_again(&mut self, example: Example, space: &Space) {
        self.sightings += 1;
        if self.repeats == 0 && self.due.is_empty() && self.sightings <= MOST_ROUNDS {
            (self.due, self.example) = (example.confirmations(space), example);
        }
    }

    /// Takes what the run of [`Self::next_plan`] showed. Returns whether that was this find.
    pub fn tried(
        &mut self,
        plan: &Plan,
        all: &[Sighting],
        example: impl FnOnce(&Sighting) -> Example,
        space: &Space,
    ) -> bool {
        self.trials += 1;
        let Some(same) = all.iter().find(|it| it.symptom == *self.symptom()) else {
            self.skip_plan();
            self.passed.push(plan.clone());
            return false;
        };
        // Two wordings of one invariant are two ways to break it.
        let beside = all.iter().map(|it| it.symptom.clone()).filter(|it| it.invariant != same.symptom.invariant);
        self.effects = beside.filter(|it| self.repeats == 0 || self.effects.contains(it)).collect();
        (self.repeats, self.example) = (self.repeats + 1, example(same));
        let narrowed = same.episode.filter(|_| plan.episodes.len() > 1).map(|place| space.narrowed(plan, place));
        self.due = narrowed.into_iter().chain(space.smaller(plan)).filter(|it| !self.passed.contains(it)).collect();
        true
    }
}

#[cfg(test)]
mod tests {
    use rollproof_scenario::explore::{Activity, Episode, When};
    use rollproof_scenario::{Choice, Source};

    use super::*;

    fn space() -> Space {
        let text =
            "{apiVersion: rollproof/v1, kind: Scenario, name: a, cluster: {driver: etcd}, steps: [{observe: 1s}]}";
        Space::around(rollproof_scenario::load(&Source::new("a", text), &Choice::default()).unwrap()).unwrap()
    }

    fn sighting(invariant: &str) -> Sighting {
        let symptom = Symptom { invariant: invariant.into(), kind: invariant.into() };
        Sighting { symptom, cause: Vec::new(), episode: Some(2) }
    }

    fn example(plan: &Plan, sighting: &Sighting) -> Example {
        let (violated, versions, steps) = Default::default();
        Example { plan: plan.clone(), seed: 1, sighting: sighting.clone(), violated, versions, steps }
    }

    fn first_seen(invariant: &str) -> Find {
        let activities = [Activity::Wipe, Activity::MoveLeader, Activity::Learner, Activity::MoveLeader];
        let episodes = activities.map(|activity| Episode { when: When::Before, activity }).into();
        Find::new("a", example(&Plan { episodes, ..Plan::default() }, &sighting(invariant)), &space())
    }

    fn tried_out(mut find: Find, shows: impl Fn(&Plan) -> Vec<Sighting>) -> Find {
        while let Some(plan) = find.next_plan(99).cloned() {
            find.tried(&plan, &shows(&plan), |it| example(&plan, it), &space());
        }
        find
    }

    #[test]
    fn a_find_is_shrunk_to_the_episodes_that_it_needs_and_takes_in_its_effects() {
        let has = |plan: &Plan, activity| plan.episodes.iter().any(|episode| episode.activity == activity);
        let find = tried_out(first_seen("a"), |plan| match has(plan, Activity::Wipe) && has(plan, Activity::Learner) {
            true => vec![sighting("a"), sighting("b")],
            false => vec![sighting("c")],
        });
        assert_eq!(
            (find.state(), find.example.plan.episodes.len(), find.example.plan.is_alone),
            (State::Shrunk, 2, true)
        );
        assert!(first_seen("b").follows_from(&find) && !first_seen("c").follows_from(&find));
        assert!(!find.explains(&sighting("b").symptom, &[sighting("b")]));
    }

    #[test]
    fn what_does_not_come_again_stays_unconfirmed_and_is_gone_only_around_another_scenario() {
        let find = tried_out(first_seen("a"), |_| vec![sighting("b")]);
        assert_eq!((find.state(), find.trials, find.is_gone()), (State::Unconfirmed, 4, false));
        assert!(tried_out(find.carried_over("b", &space()), |_| Vec::new()).is_gone());
    }
}
