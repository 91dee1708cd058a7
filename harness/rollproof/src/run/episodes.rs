//! Gives each run that has shared a cluster a folder of its own, which opens and replays as any other.

use anyhow::Result;

use rollproof_core::history::{Episode, Event, Moment, Record, Stage};
use rollproof_judge::report::{Finished, RunRecord};

use super::{Job, RunFolder, Stored, first_event};

/// How many runs began their steps there.
pub fn episodes_in(shared: &RunRecord) -> usize {
    shared.records.events.iter().filter(|record| record.event == Event::Stage(Stage::Stepping)).count()
}

/// `job` was the episode with this `number`, from 1, in the run that `shared` has.
pub fn cut_episode(shared: (&RunFolder, &RunRecord), number: usize, job: &Job, folder: &RunFolder) -> Result<Finished> {
    let ((shared, whole), stored) = (shared, Stored::of(job)?);
    folder.derive_from(shared, &stored.text, |digest, file| {
        let mut write = |record: Record| anyhow::Ok(writeln!(file, "{}", serde_json::to_string(&record)?)?);
        let first = first_event(job, &stored, whole.run.id.clone(), whole.run.started.clone());
        let sharing = Some(episodes_in(whole)).filter(|of| *of > 1).map(|of| Event::Shared { episode: number, of });
        let draws = job.scenario.draws.iter().cloned().map(Event::Drawn);
        for event in [first, digest].into_iter().chain(draws).chain(sharing) {
            write(Record { at: Moment::default(), event })?;
        }
        let mut episode = Episode::numbered(number);
        shared.history_lines()?.try_for_each(|line| {
            let Record { at, event } = serde_json::from_str(&line?)?;
            episode.view_of(event).map_or(Ok(()), |event| write(Record { at, event }))
        })
    })?;
    let run_record = folder.open()?;
    folder.write_reports(&run_record)?;
    Ok(Finished { result: run_record.result, folder: folder.path().to_owned(), kept: None })
}
