//! Scores the pairs of runs of a gate.

mod finding;

use std::path::PathBuf;
use std::time::Duration;

use indexmap::IndexMap;
use serde::Serialize;

use crate::invariant::Verdict;
use crate::report::{Finished, InvariantResult};
use crate::stats::{Decision, Question, SequentialTest, Shift};

pub use finding::Finding;

/// Two times that differ by less than this share of the shorter count as the same.
const SLACK: f64 = 0.2;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Sides<T> {
    pub baseline: T,
    pub candidate: T,
}

impl<T> Sides<T> {
    pub fn map<'a, U>(&'a self, mut of: impl FnMut(&'a T) -> U) -> Sides<U> {
        Sides { baseline: of(&self.baseline), candidate: of(&self.candidate) }
    }
}

impl<T> Sides<Option<T>> {
    pub fn both(self) -> Option<Sides<T>> {
        Some(Sides { baseline: self.baseline?, candidate: self.candidate? })
    }
}

/// One scenario's score.
pub struct Scorecard {
    title: String,
    test: SequentialTest,
    tolerance: Duration,
    notes: IndexMap<Question, Notes>,
    pairs: usize,
    /// The pairs that were set aside because a run gave no verdict.
    lost: usize,
    /// The runs that gave no verdict, on each side.
    undecided: Sides<usize>,
}

#[derive(Default)]
struct Notes {
    /// For a failure, 1 or 0. For a measure, seconds.
    values: Vec<Sides<f64>>,
    /// A run in which the candidate did worse, and what it showed.
    example: Option<(PathBuf, String)>,
}

impl Scorecard {
    pub fn new(title: String, invariants: &[String], margin: f64, tolerance: Duration) -> Self {
        let (notes, pairs, lost, undecided) = Default::default();
        Self { title, test: SequentialTest::new(invariants, margin), tolerance, notes, pairs, lost, undecided }
    }

    pub fn add(&mut self, runs: &Sides<Finished>) {
        let decided = runs.map(|run| run.result.is_decided());
        if !decided.baseline || !decided.candidate {
            self.lost += 1;
            self.undecided.baseline += usize::from(!decided.baseline);
            self.undecided.candidate += usize::from(!decided.candidate);
            return;
        }
        self.pairs += 1;
        let first_problem = runs.candidate.result.first_problem().unwrap_or_default();
        self.note_failure(Question::Verdict, runs.map(|run| run.result.verdict), &runs.candidate, first_problem);
        for InvariantResult { name, violations, summary, .. } in &runs.candidate.result.invariants {
            let results = runs.map(|run| run.result.invariants.iter().find(|invariant| invariant.name == *name)).both();
            let Some(results) = results else { continue };
            if results.baseline.is_excused && results.candidate.is_excused {
                self.test.withdraw(&Question::Failure(name.clone()));
            }
            if [results.baseline.verdict, results.candidate.verdict].contains(&Verdict::Inconclusive) {
                continue;
            }
            let what = violations.first().map(|first| first.what.clone()).unwrap_or_default();
            self.note_failure(
                Question::Failure(name.clone()),
                results.map(|result| result.verdict),
                &runs.candidate,
                what,
            );
            if let Some(times) = results.map(|result| result.measured).both() {
                let slack = self.tolerance.as_secs_f64().max(SLACK * times.baseline.min(times.candidate));
                let shift = Shift::of_failures(
                    times.baseline > times.candidate + slack,
                    times.candidate > times.baseline + slack,
                );
                self.note(Question::Measure(name.clone()), shift, times, &runs.candidate, summary.clone());
            }
        }
    }

    fn note_failure(&mut self, question: Question, verdicts: Sides<Verdict>, candidate: &Finished, what: String) {
        let failed = verdicts.map(|verdict| *verdict == Verdict::Violated);
        let shift = Shift::of_failures(failed.baseline, failed.candidate);
        self.note(question, shift, failed.map(|failed| f64::from(*failed)), candidate, what);
    }

    fn note(&mut self, question: Question, shift: Shift, values: Sides<f64>, candidate: &Finished, what: String) {
        self.test.add(&question, shift);
        let notes = self.notes.entry(question).or_default();
        notes.values.push(values);
        if shift == Shift::Worse {
            notes.example.get_or_insert((candidate.folder.clone(), what));
        }
    }

    /// A candidate that seldom gets to a verdict is not cleared by the few times that it does.
    pub fn is_clear(&self) -> bool {
        self.test.is_clear() && self.lost <= self.pairs
    }

    pub fn decide(cards: &[Self]) -> Decision {
        match SequentialTest::decide(cards.iter().map(|card| &card.test)) {
            Decision::NoRegression if !cards.iter().all(Self::is_clear) => Decision::CannotTell,
            decision => decision,
        }
    }
}

#[cfg(test)]
mod tests {
    use rollproof_core::history::{Ending, Event, Outcome};

    use super::*;
    use crate::invariant::fixture::*;
    use crate::report::RunRecord;
    use crate::snapshot;

    /// Its limit is 5 s. `None` is a history that was cut short.
    fn run(outage: Option<f64>) -> Finished {
        let history = History::lasting(30.0).requests(BALANCER, |at, request| {
            if (2.0..2.0 + outage.unwrap_or(0.0)).contains(&at) {
                request.outcome = Outcome::Status(500);
            }
            Some(0.01)
        });
        let history = if outage.is_some() { history.with(31.0, Event::Ended(Ending::Completed)) } else { history };
        Finished { result: RunRecord::of_test(history).result, folder: "run".into(), kept: None }
    }

    /// Goes through `pairs` again and again.
    fn gate(pairs: &[(Option<f64>, Option<f64>)]) -> (Decision, usize, String) {
        let mut cards = [Scorecard::new("a".into(), &["api-available".into()], 0.3, Duration::from_secs(2))];
        let pairs: Vec<_> = pairs.iter().map(|(a, b)| Sides { baseline: run(*a), candidate: run(*b) }).collect();
        for pair in pairs.iter().cycle().take(40) {
            if Scorecard::decide(&cards) == Decision::CannotTell {
                cards[0].add(pair);
            }
        }
        let settings = Sides { baseline: "to=1.34.2".into(), candidate: "to=1.34.3".into() };
        let text = Finding::new(&cards, settings).document().plain();
        snapshot::pin(&text);
        (Scorecard::decide(&cards), cards[0].pairs, text)
    }

    #[test]
    fn a_sure_failure_is_a_regression_and_its_cure_is_none() {
        let (decision, pairs, text) = gate(&[(Some(0.0), Some(9.0))]);
        assert_eq!((decision, pairs), (Decision::Regressed, 6));
        assert!(text.contains("did not succeed for 9s"), "{text}");
        let (decision, pairs, _) = gate(&[(Some(9.0), Some(0.0))]);
        assert_eq!((decision, pairs), (Decision::NoRegression, 4));
    }

    #[test]
    fn a_longer_outage_is_a_regression_though_both_sides_hold() {
        let (decision, _, text) = gate(&[(Some(0.0), Some(4.0))]);
        assert_eq!(decision, Decision::Regressed);
        assert!(text.contains("longest outage 4s"), "{text}");
        assert_eq!(gate(&[(Some(0.0), Some(1.5))]).0, Decision::NoRegression);
    }

    #[test]
    fn a_failure_on_both_sides_is_shown_and_is_no_regression() {
        let (decision, _, text) = gate(&[(Some(9.0), Some(9.0))]);
        assert_eq!(decision, Decision::NoRegression);
        assert!(
            text.contains("api-available failed on both sides in 11 of 11") && text.contains("30 points"),
            "{text}"
        );
    }

    #[test]
    fn inconclusive_runs_count_for_neither_side() {
        let (decision, pairs, _) = gate(&[(None, Some(9.0))]);
        assert_eq!((decision, pairs), (Decision::CannotTell, 0));
        let seldom = [(Some(0.0), None), (Some(0.0), None), (Some(0.0), Some(0.0))];
        assert_eq!(gate(&seldom).0, Decision::CannotTell);
    }
}
