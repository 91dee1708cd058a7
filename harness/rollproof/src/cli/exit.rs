//! Exit codes. Scripts rely on them.

use std::io::Write;
use std::process::ExitCode;

use rollproof_core::history::Ending;
use rollproof_core::text::printable;
use rollproof_judge::invariant::Verdict;
use rollproof_judge::report::{RunOutcome, RunResult};
use rollproof_scenario::Mistakes;

/// Ordered so that the status of many runs is the greatest of theirs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    Held,
    Inconclusive,
    EnvironmentFailed,
    Violated,
    BadInput,
    Interrupted,
}

impl From<Status> for ExitCode {
    fn from(status: Status) -> Self {
        Self::from(match status {
            Status::Held => 0,
            Status::Violated => 1,
            Status::BadInput => 2,
            Status::Inconclusive => 3,
            Status::EnvironmentFailed => 4,
            Status::Interrupted => 130,
        })
    }
}

impl From<Verdict> for Status {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Held => Self::Held,
            Verdict::Inconclusive => Self::Inconclusive,
            Verdict::Violated => Self::Violated,
        }
    }
}

impl From<RunOutcome> for Status {
    fn from(outcome: RunOutcome) -> Self {
        match outcome {
            RunOutcome::Held => Self::Held,
            RunOutcome::Violated => Self::Violated,
            RunOutcome::StepFailed | RunOutcome::FaultMissed | RunOutcome::Inconclusive => Self::Inconclusive,
            RunOutcome::NeverCameUp | RunOutcome::EnvironmentFailed => Self::EnvironmentFailed,
            RunOutcome::Interrupted => Self::Interrupted,
        }
    }
}

impl Status {
    /// An interrupt outranks even a violation, so that a script stops.
    pub fn of_run(result: &RunResult) -> Self {
        if result.ending == Some(Ending::Interrupted) { Self::Interrupted } else { result.outcome.into() }
    }
}

pub enum Failure {
    BadInput(Mistakes),
    Environment(anyhow::Error),
}

impl From<Mistakes> for Failure {
    fn from(mistakes: Mistakes) -> Self {
        Self::BadInput(mistakes)
    }
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        error.downcast().map_or_else(Self::Environment, Self::BadInput)
    }
}

impl Failure {
    pub fn bad_input(error: anyhow::Error) -> Self {
        Self::BadInput(error.downcast().unwrap_or_else(|error| Mistakes::one(format!("{error:#}"))))
    }

    pub fn report(self) -> Status {
        let (text, status) = match self {
            Self::BadInput(mistakes) => (mistakes.to_string(), Status::BadInput),
            Self::Environment(error) => {
                (printable(&format!("error: {}", rollproof_core::text::in_full(&error))), Status::EnvironmentFailed)
            }
        };
        let _ = writeln!(std::io::stderr(), "{text}");
        status
    }
}
