//! What it means for a run's result that its seed has shared a cluster with others.

use rollproof_core::history::{Ending, Event, Record, SharedFailure};

use super::{RunOutcome, RunResult};
use crate::invariant::Verdict;

#[derive(Clone, Debug)]
pub(super) enum Sharing {
    Never,
    Shared { episode: usize, of: usize },
    Confirming(SharedFailure),
}

impl Sharing {
    pub fn of(records: &[Record]) -> Self {
        let mut first = records.iter().map(|record| &record.event).take_while(|it| !matches!(it, Event::Stage(_)));
        let found = first.find_map(|event| match event {
            Event::Shared { episode, of } => Some(Self::Shared { episode: *episode, of: *of }),
            Event::Confirming(failure) => Some(Self::Confirming(failure.clone())),
            _ => None,
        });
        found.unwrap_or(Self::Never)
    }

    /// A failure that does not come again may be a flake, or the doing of an earlier episode.
    pub fn doubt_about(&self, invariant: &str) -> Option<String> {
        let is_in_doubt = matches!(self, Self::Confirming(it) if it.invariants.iter().any(|name| name == invariant));
        is_in_doubt.then(|| "it held here, but not on a shared cluster, whose run is in an earlier-N here".to_owned())
    }

    pub fn notice(&self) -> Option<String> {
        let Self::Shared { episode, of } = self else { return None };
        Some(format!("It was episode {episode} of {of} on one cluster."))
    }
}

impl RunResult {
    /// Whether the cluster did what it must not, here or on the shared cluster whose run this was to confirm.
    pub fn has_failed(&self) -> bool {
        matches!(self.outcome, RunOutcome::Violated | RunOutcome::StepFailed | RunOutcome::NeverCameUp)
            || matches!(&self.sharing, Sharing::Confirming(shared) if shared.failed)
    }

    /// What a run on a fresh cluster has yet to confirm before this seed has a result.
    pub fn to_confirm(&self) -> Option<SharedFailure> {
        match &self.sharing {
            _ if self.ending == Some(Ending::Interrupted)
                && matches!(self.sharing, Sharing::Shared { .. })
                && !self.has_failed() =>
            {
                None
            }
            Sharing::Shared { .. } if self.outcome != RunOutcome::Held => {
                let open = self.invariants.iter().filter(|one| one.verdict != Verdict::Held && !one.is_excused);
                Some(SharedFailure {
                    invariants: open.map(|one| one.name.clone()).collect(),
                    failed: self.has_failed(),
                })
            }
            Sharing::Confirming(failure) if self.ending != Some(Ending::Completed) => Some(failure.clone()),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use rollproof_core::history::{Moment, Outcome};

    use super::*;
    use crate::invariant::fixture::*;
    use crate::report::RunRecord;

    fn result(sharing: Event, status: u16, ending: Ending) -> RunResult {
        let mut history = History::lasting(60.0).requests(BALANCER, |_, request| {
            request.outcome = Outcome::Status(status);
            Some(0.01)
        });
        let place = history.records.iter().position(|record| matches!(record.event, Event::Stage(_))).unwrap();
        history.records.insert(place, Record { at: Moment::default(), event: sharing });
        RunRecord::of_test(history.with(61.0, Event::Ended(ending))).result
    }

    #[test]
    fn a_failure_on_a_shared_cluster_is_never_undone_by_a_run_that_holds() {
        let shared = |status| result(Event::Shared { episode: 2, of: 2 }, status, Ending::Completed).to_confirm();
        assert_eq!(shared(200), None);
        let fresh = |status, ending| result(Event::Confirming(shared(500).unwrap()), status, ending);
        let sound = fresh(200, Ending::Completed);
        assert_eq!((sound.outcome, sound.has_failed(), sound.to_confirm()), (RunOutcome::Inconclusive, true, None));
        assert_eq!(fresh(500, Ending::Completed).outcome, RunOutcome::Violated);
        assert_eq!(fresh(200, Ending::Interrupted).to_confirm(), shared(500));
    }
}
