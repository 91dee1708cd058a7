//! Describes a run by the places in the components' code that it reached, as far as their logs show.

use std::collections::BTreeSet;
use std::ops::Range;

use rollproof_core::component::Component;
use rollproof_core::history::{Event, Record, Stage};
use rollproof_core::log_line::{LogLine, Severity, shape};
use rollproof_core::node::Slot;
use rollproof_scenario::explore::{Plan, episode_of};

/// The time from one episode's start, or one phase of a rollout, to the next.
#[derive(Debug, PartialEq)]
pub struct Period {
    /// Its place in the plan.
    pub episode: Option<usize>,
    /// The episode's activity or the phase, and whether the versions were old, mixed or new.
    context: String,
    /// The bytes that each log gained.
    pub logs: Vec<(Slot, Range<u64>)>,
}

impl Period {
    /// Each place in `component` that printed some of `log`, by itself and in this period's context.
    pub fn features(&self, component: Component, log: &str) -> BTreeSet<String> {
        let lines = log.lines().map(LogLine::parse).filter(|line| line.severity != Severity::Unstated);
        let site = |line: LogLine| match line.source {
            "" => format!("{component} {:x}", shape(line.message)),
            source => format!("{component} {source}"),
        };
        let sites: BTreeSet<_> = lines.map(site).collect();
        sites.into_iter().flat_map(|site| [format!("{site} in {}", self.context), site]).collect()
    }
}

/// The boot is left out, since it is the same in every run.
pub fn periods(records: &[Record], plan: &Plan) -> Vec<Period> {
    let (mut periods, mut ends) = (Vec::<Period>::new(), std::collections::HashMap::new());
    let mut versions = "old";
    for Record { event, .. } in records {
        let mut begin = |episode, what: &dyn std::fmt::Display| {
            periods.push(Period { episode, context: format!("{what}, {versions}"), logs: Vec::new() });
        };
        match event {
            Event::Stage(Stage::Stepping) => begin(None, &"rest"),
            Event::Phase { phase, .. } if versions == "mixed" => begin(None, phase),
            Event::StepBegan { what, .. } if what.split(' ').next() == Some("upgrade") => versions = "mixed",
            Event::StepBegan { id: Some(id), .. } => {
                if let Some((place, episode)) = episode_of(id).and_then(|it| Some((it, plan.episodes.get(it)?))) {
                    begin(Some(place), &episode.activity.name());
                }
            }
            Event::RolloutEnded { .. } if versions == "mixed" => versions = "new",
            Event::LogEnds(grown) => {
                for (slot, end) in grown {
                    let start = ends.insert(*slot, *end);
                    let Some(logs) = periods.last_mut().map(|period| &mut period.logs) else { continue };
                    match logs.iter_mut().find(|(other, _)| other == slot) {
                        Some((_, bytes)) => bytes.end = *end,
                        None => logs.push((*slot, start.unwrap_or(0)..*end)),
                    }
                }
            }
            _ => {}
        }
    }
    periods
}

#[cfg(test)]
mod tests {
    use rollproof_scenario::explore::{Activity, Episode, When};

    use super::*;
    use crate::invariant::fixture::*;

    #[test]
    fn a_line_counts_for_the_episode_in_which_it_was_printed() {
        let slot = Slot::new(CP1, Component::Etcd);
        let began = |id: Option<&str>, what: &str| Event::StepBegan {
            step: "1".into(),
            id: id.map(|id| id.parse().unwrap()),
            what: what.into(),
        };
        let history = History::lasting(9.0)
            .with(1.0, Event::LogEnds(vec![(slot, 10)]))
            .with(2.0, began(None, "upgrade 3.5.16"))
            .with(3.0, began(Some("episode-1"), "sequence"))
            .with(4.0, Event::LogEnds(vec![(slot, 20)]))
            .with(5.0, Event::LogEnds(vec![(slot, 30)]));
        let plan = Plan { episodes: vec![Episode { when: When::Before, activity: Activity::Wipe }], ..Plan::default() };
        let period = periods(&history.records, &plan).pop().unwrap();
        assert_eq!((period.episode, &period.logs[..]), (Some(0), &[(slot, 10..30)][..]));
        let line = r#"{"level":"warn","caller":"a.go:6","msg":"slow"}"#;
        let features = period.features(Component::Etcd, &format!("{line}\n{line}\n  a stack\n"));
        assert_eq!(Vec::from_iter(features), ["etcd a.go:6", "etcd a.go:6 in wipe, mixed"]);
    }
}
