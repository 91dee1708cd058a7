//! Scores one scenario's pairs of runs.

use std::path::PathBuf;
use std::time::Duration;

use indexmap::IndexMap;

use super::Sides;
use super::reuse::Reuse;
use crate::invariant::Verdict;
use crate::report::{CauseGroup, Coverage, Finished, InvariantResult, RunOutcome};
use crate::stats::{Decision, Pairs, Question, SequentialTest, Shift};

/// Two times that differ by less than this share of the shorter count as the same.
const SLACK: f64 = 0.2;

/// One scenario's score.
#[derive(Clone)]
pub struct Scorecard {
    pub(super) title: String,
    pub(super) test: SequentialTest,
    pub(super) tolerance: Duration,
    pub(super) notes: IndexMap<Question, Notes>,
    pub(super) pairs: usize,
    /// The pairs that were set aside because a run gave no verdict.
    pub(super) lost: usize,
    /// The runs that gave no verdict, on each side.
    pub(super) undecided: Sides<usize>,
    /// The pairs in which both runs were violated, so that one failure may hide another.
    pub(super) both_violated: usize,
    /// Of being violated, failing a step or not coming up, whatever became of the other side.
    pub(super) failures: Pairs,
    /// The candidate's runs that did not hold.
    pub(super) causes: Vec<CauseGroup>,
    /// Of the candidate's runs.
    pub(super) coverage: Coverage,
    pub(super) reuse: Reuse,
}

#[derive(Clone, Default)]
pub(super) struct Notes {
    /// For a failure, 1 or 0. For a measure, seconds.
    pub(super) values: Vec<Sides<f64>>,
    /// A run in which the candidate did worse, and what it showed.
    pub(super) example: Option<(PathBuf, String)>,
}

/// How far short of a verdict a run stopped. `None` if the cluster had no part in that.
pub(super) fn shortfall(outcome: RunOutcome) -> Option<u8> {
    match outcome {
        RunOutcome::Held | RunOutcome::Violated => Some(0),
        RunOutcome::Inconclusive | RunOutcome::FaultMissed => Some(1),
        RunOutcome::StepFailed => Some(2),
        RunOutcome::NeverCameUp => Some(3),
        RunOutcome::EnvironmentFailed | RunOutcome::Interrupted => None,
    }
}

impl Scorecard {
    pub fn new(title: String, invariants: &[String], margin: f64, tolerance: Duration) -> Self {
        let (notes, pairs, lost, undecided, both_violated, failures, causes, coverage, reuse) = Default::default();
        let test = SequentialTest::new(invariants, margin);
        Self { title, test, tolerance, notes, pairs, lost, undecided, both_violated, failures, causes, coverage, reuse }
    }

    /// The fewest seeds that could block the candidate.
    pub fn fewest_to_block(&self) -> u64 {
        self.test.fewest_to_block()
    }

    pub fn fewest_to_pass(&self) -> u64 {
        self.test.fewest_to_pass()
    }

    pub(super) fn add(&mut self, runs: &Sides<&Finished>) {
        let outcomes = runs.map(|run| run.result.outcome);
        self.coverage.add(&runs.candidate.result);
        if let Some(short) = outcomes.map(|outcome| shortfall(*outcome)).both() {
            let shift = Shift::of_failures(short.baseline > short.candidate, short.candidate > short.baseline);
            let (values, what) = (short.map(|short| f64::from(*short > 0)), outcomes.candidate.to_string());
            self.note(Question::NoVerdict, shift, values, runs.candidate, what);
            CauseGroup::add(&mut self.causes, runs.candidate);
            let failed = runs.map(|run| run.result.has_failed());
            self.failures.add(Shift::of_failures(failed.baseline, failed.candidate));
        }
        let decided = outcomes.map(|outcome| outcome.is_verdict());
        if !decided.baseline || !decided.candidate {
            self.lost += 1;
            self.undecided.baseline += usize::from(!decided.baseline);
            self.undecided.candidate += usize::from(!decided.candidate);
            return;
        }
        self.pairs += 1;
        self.both_violated += usize::from([outcomes.baseline, outcomes.candidate] == [RunOutcome::Violated; 2]);
        let first_problem = runs.candidate.result.first_problem().unwrap_or_default();
        self.note_failure(Question::Verdict, runs.map(|run| run.result.verdict), runs.candidate, first_problem);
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
                runs.candidate,
                what,
            );
            if let Some(times) = results.map(|result| result.measured).both() {
                let slack = self.tolerance.as_secs_f64().max(SLACK * times.baseline.min(times.candidate));
                let shift = Shift::of_failures(
                    times.baseline > times.candidate + slack,
                    times.candidate > times.baseline + slack,
                );
                self.note(Question::Measure(name.clone()), shift, times, runs.candidate, summary.clone());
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

    /// The pairs in which both runs gave a verdict, and at least one held.
    fn comparable(&self) -> usize {
        self.pairs - self.both_violated
    }

    /// A candidate is not cleared by the few pairs in which it could have been seen to do worse, nor by a
    /// baseline that is inconclusive when the candidate fails.
    fn is_clear(&self) -> bool {
        if self.is_on_stored() {
            return self.reuse.is_clear(&self.test);
        }
        self.test.is_clear()
            && self.test.is_settled(&Question::Verdict, self.failures)
            && self.lost + self.both_violated <= self.comparable()
    }

    /// Whether more pairs would add nothing: it is clear, or both sides are violated alike every time.
    pub(super) fn is_done(&self) -> bool {
        self.is_clear() || (!self.is_on_stored() && self.test.is_clear() && self.comparable() == 0)
    }

    pub fn decide(cards: &[Self]) -> Decision {
        let confirmed = |card: &Self| if card.is_confirmed() { card.test.evidence_of_harm() } else { 0.0 };
        if SequentialTest::shows_harm(cards.iter().map(confirmed)) {
            Decision::Regressed
        } else if cards.iter().all(Self::is_clear) && Self::to_confirm(cards).is_none() {
            Decision::NoRegression
        } else {
            Decision::CannotTell
        }
    }
}

#[cfg(test)]
mod tests {
    use rollproof_core::history::{Ending, Event, Outcome};

    use super::*;
    use crate::gate::{Finding, Scope};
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

    /// A sound run, but for how it came out.
    fn ending(outcome: RunOutcome) -> Finished {
        let mut finished = run(Some(0.0).filter(|_| outcome == RunOutcome::Held));
        finished.result.outcome = outcome;
        finished.result.cause.iter_mut().for_each(|cause| cause.lines = vec![format!("Because {outcome}.")]);
        finished
    }

    fn gate(pairs: &[(Option<f64>, Option<f64>)]) -> (Decision, usize, String) {
        score(pairs.iter().map(|(a, b)| Sides { baseline: run(*a), candidate: run(*b) }).collect())
    }

    fn gate_of_outcomes(pairs: &[(RunOutcome, RunOutcome)]) -> (Decision, usize, String) {
        score(pairs.iter().map(|(a, b)| Sides { baseline: ending(*a), candidate: ending(*b) }).collect())
    }

    /// Goes through `pairs` again and again.
    fn score(pairs: Vec<Sides<Finished>>) -> (Decision, usize, String) {
        let mut cards = [Scorecard::new("a".into(), &["api-available".into()], 0.3, Duration::from_secs(2))];
        for pair in pairs.iter().cycle().take(40) {
            if Scorecard::decide(&cards) == Decision::CannotTell && !cards[0].is_done() {
                cards[0].add(&pair.map(|run| run));
            }
        }
        let settings = Sides { baseline: "to=1.34.2".into(), candidate: "to=1.34.3".into() };
        let text = Finding::new(&cards, Scope { settings, ..Scope::default() }, Default::default()).document().plain();
        snapshot::pin(&text);
        (Scorecard::decide(&cards), cards[0].pairs, text)
    }

    #[test]
    fn a_sure_failure_is_a_regression_and_its_cure_is_none() {
        let (decision, pairs, text) = gate(&[(Some(0.0), Some(9.0))]);
        assert_eq!((decision, pairs), (Decision::Regressed, 6));
        assert!(text.contains("did not succeed for 9s"), "{text}");
        let (decision, pairs, _) = gate(&[(Some(9.0), Some(0.0))]);
        assert_eq!((decision, pairs), (Decision::NoRegression, 11));
    }

    #[test]
    fn a_longer_outage_is_a_regression_though_both_sides_hold() {
        let (decision, _, text) = gate(&[(Some(0.0), Some(4.0))]);
        assert_eq!(decision, Decision::Regressed);
        assert!(text.contains("longest outage 4s"), "{text}");
        assert_eq!(gate(&[(Some(0.0), Some(1.5))]).0, Decision::NoRegression);
    }

    #[test]
    fn sides_that_are_mostly_both_violated_cannot_be_compared() {
        let (broken, sound) = ((Some(9.0), Some(9.0)), (Some(0.0), Some(0.0)));
        let (decision, pairs, text) = gate(&[broken]);
        assert_eq!((decision, pairs), (Decision::CannotTell, 11));
        assert!(
            text.contains("api-available failed on both sides in 11 of 11") && text.contains("both sides are violated"),
            "{text}"
        );
        assert_eq!(gate(&[broken, broken, sound]).0, Decision::CannotTell);
        assert_eq!(gate(&[broken, sound, sound]).0, Decision::NoRegression);
    }

    #[test]
    fn a_candidate_that_stops_short_of_a_verdict_has_regressed() {
        use RunOutcome::*;
        for pairs in [
            &[(Held, NeverCameUp)][..],
            &[(Held, Held), (Held, StepFailed)],
            &[(Held, Inconclusive)],
            &[(Inconclusive, NeverCameUp)],
        ] {
            let (decision, _, text) = gate_of_outcomes(pairs);
            assert!(decision == Decision::Regressed && text.contains("Because "), "{text}");
        }
    }

    #[test]
    fn what_is_not_the_candidates_fault_neither_blames_nor_clears_it() {
        use RunOutcome::*;
        for pairs in [
            &[(Held, EnvironmentFailed)][..],
            &[(Held, Interrupted)],
            &[(StepFailed, Held)],
            &[(StepFailed, StepFailed)],
            &[(Held, Held), (Inconclusive, Violated)],
            &[(Held, Held), (Inconclusive, Held), (Held, NeverCameUp)],
            &[(Held, StepFailed), (StepFailed, Held), (Held, Held)],
        ] {
            assert_eq!(gate_of_outcomes(pairs).0, Decision::CannotTell, "{pairs:?}");
        }
    }
}
