//! `junit.xml`: a suite for each run, and a case for each invariant.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Result;
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use rollproof_core::history::{Ending, Span};
use rollproof_core::text::printable;
use rollproof_scenario::Expectation;

use super::{Absent, Entry, InvariantResult, RunResult};
use crate::invariant::Verdict;

const VIOLATIONS_SHOWN: usize = 20;

/// The cluster's verdicts, whatever the scenario expects.
pub fn of_run(result: &RunResult) -> Result<String> {
    written([suite(&result.title(), result, &Expectation::Held)])
}

/// Here a case passes if it did what its scenario expects.
pub fn of_runs(entries: &[Entry], absent: &[Absent]) -> Result<String> {
    // GitLab keeps one of the cases that have the same class and name. Jenkins follows a case from night to night by
    // its names, so they have no version that they can do without.
    let name = |entry: &Entry| entry.result.title();
    let mut counts = HashMap::<_, usize>::new();
    entries.iter().for_each(|entry| *counts.entry(name(entry)).or_default() += 1);
    let of_entry = |entry: &Entry| {
        let is_repeated = counts.get(&name(entry)) > Some(&1);
        let name = if is_repeated { format!("{} {}", name(entry), entry.link) } else { name(entry) };
        let mut suite = suite(&name, &entry.result, &entry.expect);
        suite.add_property(("versions", printable(&entry.versions).as_str()));
        suite
    };
    let of_absent = |absent: &Absent| {
        let status = if absent.is_excused { TestCaseStatus::skipped() } else { failing(NonSuccessKind::Error) };
        let mut suite = TestSuite::new(printable(&absent.name));
        suite.add_test_case(case(&absent.name, "run", status, &absent.why, ""));
        suite
    };
    written(entries.iter().map(of_entry).chain(absent.iter().map(of_absent)))
}

fn written(suites: impl IntoIterator<Item = TestSuite>) -> Result<String> {
    Ok(Report::new("rollproof").add_test_suites(suites).to_string()?)
}

fn failing(kind: NonSuccessKind) -> TestCaseStatus {
    TestCaseStatus::non_success(kind)
}

fn case(class: &str, name: &str, mut status: TestCaseStatus, message: &str, details: &str) -> TestCase {
    // GitLab shows the body alone, and most viewers for GitHub the message alone.
    let body = printable(format!("{message}\n{details}").trim_end());
    status.set_message(printable(message)).set_description(&body);
    let is_success = matches!(status, TestCaseStatus::Success { .. });
    let mut case = TestCase::new(printable(name), status);
    // Jenkins takes all before the last dot for a package.
    case.set_classname(format!("rollproof.{}", printable(class).replace('.', "_")));
    if is_success {
        case.set_system_out(body);
    }
    case
}

fn suite(name: &str, result: &RunResult, expect: &Expectation) -> TestSuite {
    let mut suite = TestSuite::new(printable(name));
    suite.add_property(("seed", result.seed.to_string().as_str()));
    suite.add_property(("outcome", result.outcome.to_string().as_str()));
    suite.add_property(("coverage", result.coverage().to_string().as_str()));
    let revised = result.revision.iter().map(|revision| format!("{revision}: ")).collect::<String>();
    let cause: String = result.cause_lines().iter().map(|line| format!("{line}\n")).collect();
    let time = Duration::try_from_secs_f64(result.seconds.total).unwrap_or_default();
    suite.set_time(time);
    for invariant in &result.invariants {
        let violations = invariant.folded_violations().into_iter().take(VIOLATIONS_SHOWN).map(|violation| {
            let log = violation.log.as_deref().unwrap_or("history.jsonl");
            format!("{}: {}; see {log}\n", Span::new(violation.from, violation.to), violation.what)
        });
        let (status, note) = status_of(invariant, expect);
        let cause = if matches!(status, TestCaseStatus::NonSuccess { .. }) { cause.as_str() } else { "" };
        let mut case = case(
            name,
            &invariant.name,
            status,
            &format!("{cause}{revised}{note}{}", invariant.summary),
            &violations.collect::<String>(),
        );
        // GitLab adds up the cases' times, and passes over the suite's.
        case.set_time(time.div_f64(result.invariants.len() as f64));
        suite.add_test_case(case);
    }
    let is_whole = result.ending == Some(Ending::Completed) && result.deviations.is_empty();
    let is_unmet = suite.failures + suite.errors == 0 && result.meets(expect) != Some(true);
    if is_unmet || (!is_whole && *expect != Expectation::Inconclusive) {
        let why = result.deviations.first().cloned().or(result.unmet_expectation(expect)).unwrap_or_default();
        suite.add_test_case(case(name, "run", failing(NonSuccessKind::Error), &format!("{cause}{why}"), ""));
    }
    suite
}

fn status_of(invariant: &InvariantResult, expect: &Expectation) -> (TestCaseStatus, &'static str) {
    match (invariant.verdict, expect.expects_violation_of(&invariant.name)) {
        (Verdict::Held, false) => (TestCaseStatus::success(), ""),
        (Verdict::Held, true) => (failing(NonSuccessKind::Failure), "held, but a violation was expected: "),
        (Verdict::Violated, true) => (TestCaseStatus::success(), "violated, as expected: "),
        (Verdict::Violated, _) if *expect == Expectation::Any => {
            (TestCaseStatus::success(), "violated, as it may be: ")
        }
        (Verdict::Violated, false) => (failing(NonSuccessKind::Failure), "violated: "),
        (Verdict::Inconclusive, _) if invariant.is_excused => (TestCaseStatus::skipped(), "not observable: "),
        (Verdict::Inconclusive, _) if *expect == Expectation::Inconclusive => {
            (TestCaseStatus::success(), "inconclusive, as expected: ")
        }
        (Verdict::Inconclusive, _) => (failing(NonSuccessKind::Error), "inconclusive: "),
    }
}
