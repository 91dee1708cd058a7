//! Scores the candidate's runs against stored runs of the baseline.
//!
//! Those come from another day, and perhaps another machine. So they block a candidate only after the baseline has held
//! here and now, and they clear none: it must do that with its own runs.

use serde::Serialize;

use super::scorecard::{Scorecard, shortfall};
use crate::invariant::Verdict;
use crate::report::{CauseGroup, Finished, RunOutcome, RunResult};
use crate::stats::{Question, Sample, SequentialTest};

/// Fewer would save little over pairs.
const FEWEST_STORED: usize = 10;

#[derive(Clone, Default)]
pub(super) struct Reuse {
    pub stored: usize,
    /// The invariants that no stored run could observe.
    excused: Vec<String>,
    /// The seed of each of the candidate's runs that has no pair.
    pub unpaired: Vec<(u64, RunOutcome)>,
    /// Those of them that failed.
    failed: Vec<u64>,
    /// The seeds on which a fresh run of the baseline has held.
    pub confirmed: Vec<u64>,
    pub set_aside: Option<SetAside>,
}

/// Why the gate runs pairs after all.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum SetAside {
    TooFew,
    Flaky,
    NotConfirmed,
}

impl Reuse {
    pub fn is_clear(&self, test: &SequentialTest) -> bool {
        let (mut failures, mut lost) = (Sample::default(), Sample::default());
        for (seed, outcome) in &self.unpaired {
            shortfall(*outcome).into_iter().for_each(|_| failures.add(self.failed.contains(seed)));
            lost.add(*outcome != RunOutcome::Held);
        }
        test.is_clear() && test.is_settled(&Question::Verdict, failures.beside_no_failure()) && lost.rate() <= 0.5
    }

    /// The baseline runs on all of the candidate's seeds but one, and first on those where that failed. With fewer, a
    /// host that now fails now and then would often pass for a sound one.
    fn unconfirmed(&self) -> Vec<u64> {
        let mut runs: Vec<_> = self.unpaired.iter().filter(|(_, outcome)| shortfall(*outcome).is_some()).collect();
        runs.sort_by_key(|(_, outcome)| *outcome == RunOutcome::Held);
        runs.truncate(runs.len().saturating_sub(1).max(1));
        runs.into_iter().map(|(seed, _)| *seed).filter(|seed| !self.confirmed.contains(seed)).collect()
    }

    pub fn why_set_aside(&self) -> Option<String> {
        Some(match self.set_aside? {
            SetAside::TooFew => format!("it takes {FEWEST_STORED}"),
            SetAside::Flaky => "they fail too often".to_owned(),
            SetAside::NotConfirmed => "a fresh run of the baseline did not hold".to_owned(),
        })
    }
}

/// Each question that the run answers, and what it showed if it failed.
fn answers(result: &RunResult) -> Vec<(Question, Option<String>)> {
    let Some(short) = shortfall(result.outcome) else { return Vec::new() };
    let mut answers = vec![(Question::NoVerdict, (short > 0).then(|| result.outcome.to_string()))];
    if result.outcome.is_verdict() {
        let is_violated = result.verdict == Verdict::Violated;
        answers.push((Question::Verdict, is_violated.then(|| result.first_problem().unwrap_or_default())));
        for invariant in result.invariants.iter().filter(|invariant| invariant.verdict != Verdict::Inconclusive) {
            let what = || invariant.violations.first().map(|first| first.what.clone()).unwrap_or_default();
            answers
                .push((Question::Failure(invariant.name.clone()), (invariant.verdict == Verdict::Violated).then(what)));
        }
    }
    answers
}

impl Scorecard {
    /// Takes the baseline from `stored`, if those are enough and sound.
    pub fn reuse<'a>(&mut self, stored: impl IntoIterator<Item = &'a RunResult>) {
        let stored: Vec<_> = stored.into_iter().filter(|result| shortfall(result.outcome).is_some()).collect();
        self.reuse.stored = stored.len();
        if stored.len() < FEWEST_STORED {
            self.reuse.set_aside = Some(SetAside::TooFew);
            return;
        }
        for (question, failure) in stored.iter().flat_map(|result| answers(result)) {
            self.test.add_stored(&question, failure.is_some());
        }
        let invariants = || stored.iter().flat_map(|result| &result.invariants);
        let is_never_seen = |name: &&String| invariants().all(|other| other.name != **name || other.is_excused);
        let of_first = stored.iter().take(1).flat_map(|result| &result.invariants);
        self.reuse.excused = of_first.map(|invariant| &invariant.name).filter(is_never_seen).cloned().collect();
        if self.test.is_stored_flaky() {
            self.set_stored_aside(SetAside::Flaky);
        }
    }

    pub fn is_on_stored(&self) -> bool {
        self.test.is_on_stored()
    }

    fn set_stored_aside(&mut self, why: SetAside) {
        self.test.set_stored_aside();
        self.notes.clear();
        self.reuse.set_aside = Some(why);
    }

    pub(super) fn add_unpaired(&mut self, candidate: &Finished) {
        let result = &candidate.result;
        self.coverage.add(result);
        self.reuse.unpaired.push((result.seed, result.outcome));
        self.reuse.failed.extend(result.has_failed().then_some(result.seed));
        self.undecided.candidate += usize::from(!result.outcome.is_verdict());
        shortfall(result.outcome).into_iter().for_each(|_| CauseGroup::add(&mut self.causes, candidate));
        for invariant in result.invariants.iter().filter(|it| it.is_excused && self.reuse.excused.contains(&it.name)) {
            self.test.withdraw(&Question::Failure(invariant.name.clone()));
        }
        for (question, failure) in answers(result) {
            self.test.add_unpaired(&question, failure.is_some());
            if let Some(what) = failure {
                self.notes.entry(question).or_default().example.get_or_insert((candidate.folder.clone(), what));
            }
        }
    }

    pub(super) fn add_confirmation(&mut self, baseline: &Finished) {
        match baseline.result.outcome {
            RunOutcome::Held => self.reuse.confirmed.push(baseline.result.seed),
            _ => self.set_stored_aside(SetAside::NotConfirmed),
        }
    }

    pub(super) fn is_confirmed(&self) -> bool {
        !self.is_on_stored() || self.reuse.unconfirmed().is_empty()
    }

    /// If stored runs would block the candidate: the scenario that weighs most, and the seeds for its baseline.
    pub(super) fn to_confirm(cards: &[Self]) -> Option<(usize, Vec<u64>)> {
        let evidence = |card: &Self| card.test.evidence_of_harm();
        let open = cards.iter().enumerate().filter(|(_, card)| !card.is_confirmed());
        let (index, card) = open.max_by(|(_, a), (_, b)| evidence(a).total_cmp(&evidence(b)))?;
        SequentialTest::shows_harm(cards.iter().map(evidence)).then(|| (index, card.reuse.unconfirmed()))
    }
}
