//! Cuts the history of a cluster on which several runs performed their steps into a history for each.

use serde::{Deserialize, Serialize};

use super::{Event, Stage};

/// How a seed came out on a shared cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SharedFailure {
    /// Those that did not hold.
    pub invariants: Vec<String>,
    /// One was violated, or a step failed.
    pub failed: bool,
}

/// Goes through the shared history once. Each episode in it begins with [`Stage::Stepping`].
///
/// All that was observed stays, since it explains what the cluster holds. Only the other episodes' steps go, so they
/// lie outside the time that is judged, as a boot and a read-back do.
pub struct Episode {
    /// Counted from 1.
    wanted: usize,
    begun: usize,
}

impl Episode {
    pub fn numbered(wanted: usize) -> Self {
        Self { wanted, begun: 0 }
    }

    /// What the episode's own history has for `event`.
    pub fn view_of(&mut self, event: Event) -> Option<Event> {
        self.begun += usize::from(event == Event::Stage(Stage::Stepping));
        match event {
            Event::Stage(Stage::Stepping) if self.begun == self.wanted + 1 => Some(Event::Stage(Stage::Auditing)),
            Event::Run(_) | Event::ScenarioDigest(_) | Event::Drawn(_) => None,
            _ if self.begun == self.wanted || self.begun == 0 => Some(event),
            Event::Stage(Stage::Stepping | Stage::Settling | Stage::Auditing)
            | Event::StepBegan { .. }
            | Event::StepDetails(_)
            | Event::StepEnded { .. }
            | Event::AwaitedLine(_)
            | Event::FaultBegan { .. }
            | Event::FaultProved { .. }
            | Event::FaultMissed { .. }
            | Event::FaultHealed { .. } => None,
            _ => Some(event),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Stage::*;
    use super::*;

    #[test]
    fn an_episode_is_judged_until_the_next_begins_and_has_only_its_own_steps() {
        let (stage, seen) = (Event::Stage, |text: &str| Event::Notice(text.into()));
        let ended = |step: &str| Event::StepEnded { step: step.into(), error: None };
        let episode = |name| [stage(Stepping), ended(name), seen(name), stage(Settling)];
        let shared = [&episode("a")[..], &episode("b"), &[stage(Auditing), stage(TearingDown)]].concat();
        let cut = |number| {
            let mut episode = Episode::numbered(number);
            Vec::from_iter(shared.iter().filter_map(|event| episode.view_of(event.clone())))
        };
        assert_eq!(cut(1), [&episode("a")[..], &[stage(Auditing), seen("b"), stage(TearingDown)]].concat());
        assert_eq!(cut(2), [&[seen("a")][..], &episode("b"), &[stage(Auditing), stage(TearingDown)]].concat());
    }
}
