//! `rollproof replay`.

use std::path::PathBuf;

use clap::Args;
use serde::Serialize;

use rollproof_core::history::{Ending, Event};
use rollproof_core::text::{list, printable};
use rollproof_judge::report::{RunRecord, RunResult};
use rollproof_scenario::Mistakes;

use super::output::{Output, note};
use super::run::{Shown, status_of, text_of};
use super::session::{Session, folder_among};
use super::{Consent, Failure, Status};
use crate::run::files::{is_same, occupied};
use crate::run::{Job, Pause, RunFolder, Stored, inputs, repeat};

#[derive(Args)]
pub struct ReplayArgs {
    #[arg(value_name = "RUN_DIR")]
    folder: PathBuf,
    /// Stop with the cluster up: at `violation`, at a PHASE, or at NODE:PHASE
    #[arg(long, value_name = "POINT")]
    pause_at: Option<Pause>,
    /// Do not speed time up, though the run did
    #[arg(long)]
    real_speed: bool,
    /// Leave the cluster up at the end
    #[arg(long)]
    keep: bool,
    #[command(flatten)]
    consent: Consent,
    /// The new run's folder [default: under reports/runs]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Replayed<'a> {
    #[serde(flatten)]
    run: Shown<'a>,
    /// `None` if the replay came to no verdict.
    same_invariants: Option<bool>,
    violated_before: Vec<&'a str>,
    differences: Vec<String>,
}

pub fn replay(arguments: &ReplayArgs) -> Result<Status, Failure> {
    let original = RunFolder::existing(&arguments.folder).map_err(Failure::bad_input)?;
    let earlier = original.open().map_err(Failure::bad_input)?;
    let mut session = Session::without_engine(false)?;
    let mut job = session.runtime.block_on(repeat::job_of(&earlier, &original.source()?))?;
    if arguments.real_speed {
        job = job.at_real_speed()?;
    }
    arguments.check(&job, &earlier)?;
    let path = arguments.out.clone().unwrap_or_else(|| folder_among(None, &job));
    RunFolder::check_vacant(&path)?;
    if is_same(&path, &arguments.folder) {
        return Err(occupied(&path, "is the run that is replayed").into());
    }

    session = session.with_engine_if(job.needs_engine())?.catch_signals()?;
    (session.environment.keep, session.environment.pause) = (arguments.keep, arguments.pause_at);
    let used = session.runtime.block_on(inputs::current(&job, &Stored::of(&job)?, session.environment.engine.as_ref()));
    let changed = repeat::changed_inputs(&inputs::recorded(&earlier.records), &used);
    changed.iter().for_each(note);
    let finished = session.run(&job, &RunFolder::claim(&path)?)?;
    let (before, now) = (&earlier.result, &finished.result);
    let replayed = Replayed {
        run: Shown::of(&finished),
        same_invariants: now.is_decided().then(|| now.violated() == before.violated()),
        violated_before: before.violated().into_iter().collect(),
        differences: [changed, differences(before, now)].concat(),
    };
    arguments.output.show(&replayed, || {
        let missed = arguments.pause_at.filter(|_| now.ending == Some(Ending::Completed));
        let lines = missed.map(|pause| format!("It never came to {pause}.")).into_iter();
        let lines = lines.chain(replayed.differences.iter().cloned()).chain([comparison(before, now)]);
        format!("{}\n\n{}", text_of(&finished), printable(&lines.collect::<Vec<_>>().join("\n")))
    });
    Ok(status_of(now))
}

impl ReplayArgs {
    fn check(&self, job: &Job, earlier: &RunRecord) -> Result<(), Mistakes> {
        let has_come = |wanted: Pause| {
            let is_it = |event: &Event| match event {
                Event::Phase { node, phase } => {
                    [None, Some(*node)].map(|node| Pause::Phase(node, *phase)).contains(&wanted)
                }
                _ => false,
            };
            wanted == Pause::Violation || earlier.records.events.iter().any(|record| is_it(&record.event))
        };
        Err(Mistakes::one(match self.pause_at {
            Some(_) if !job.needs_engine() => {
                "--pause-at cannot stop a command that upgrades an external cluster".into()
            }
            Some(pause) if !has_come(pause) && earlier.result.ending == Some(Ending::Completed) => {
                format!("that run never came to {pause}\n  help: its report.html shows the phases of each node")
            }
            _ => return self.consent.check([job]),
        }))
    }
}

fn comparison(before: &RunResult, now: &RunResult) -> String {
    let broke = |result: &RunResult| match list(result.violated()) {
        names if names.is_empty() => "nothing".to_owned(),
        names => names,
    };
    let (was, is) = (broke(before), broke(now));
    match &now.ending {
        Some(Ending::Paused(point)) => format!("Paused at {point}. The original violated {was}."),
        _ if !now.is_decided() => format!("The replay came to no verdict. The original violated {was}."),
        _ if was != is => format!("Not the same: the original violated {was}, and the replay {is}."),
        _ if now.violated().is_empty() => "As in the original, no invariant broke.".to_owned(),
        _ => format!("The same invariants broke: {is}."),
    }
}

/// What a seed does not fix, as far as it shows.
fn differences(before: &RunResult, now: &RunResult) -> Vec<String> {
    let only = |one: &RunResult, other: &RunResult| list(one.sources.difference(&other.sources));
    let builds = (now.came_up && before.sources != now.sources)
        .then(|| format!("The builds differ: it used {}, and the original {}.", only(now, before), only(before, now)));
    let moved = now.faults.iter().filter_map(|fault| {
        let was = before.faults.iter().find(|earlier| earlier.step == fault.step && earlier.nodes != fault.nodes)?;
        Some(format!(
            "The fault {} fell on [{}], and in the original on [{}].",
            fault.name,
            list(&fault.nodes),
            list(&was.nodes)
        ))
    });
    builds.into_iter().chain(moved).collect()
}
