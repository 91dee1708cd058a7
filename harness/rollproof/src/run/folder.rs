//! A run's folder.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, BufWriter, Lines, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde::Deserialize;

use rollproof_cluster::recorder::Recorder;
use rollproof_core::history::{self, Event, RunInfo};
use rollproof_core::node::Slot;
use rollproof_engine::image::short_digest;
use rollproof_judge::invariant::Verdict;
use rollproof_judge::report::{Excerpt, Revision, RunRecord, RunResult, junit, log_length_at, page, summary};
use rollproof_scenario::{Choice, Mistakes, Source};

use super::files::{
    FolderLock, check_is_no_file, draft_in, is_set_aside, is_there, occupied, set_aside, write_file, write_json,
};

const SCENARIO: &str = "scenario.yaml";
const HISTORY: &str = "history.jsonl";
const LOGS: &str = "logs";
const RESULT: &str = "result.json";
const JUNIT: &str = "junit.xml";
const SUMMARY: &str = "summary.md";
const PAGE: &str = "report.html";
pub const MINIMIZED: &str = "minimized.yaml";
/// For the reports of a verdict that is not the run's own.
pub const REJUDGED: &str = "rejudged";
/// All that rollproof writes there. The history shows whose the rest is, so it comes first and goes last.
const CONTENTS: [&str; 8] = [RESULT, JUNIT, SUMMARY, PAGE, REJUDGED, SCENARIO, LOGS, HISTORY];

pub struct RunFolder {
    path: PathBuf,
    _lock: Option<FolderLock>,
}

/// What is compared of an earlier `result.json`.
#[derive(Deserialize)]
struct StoredVerdict {
    #[serde(default)]
    name: String,
    verdict: Verdict,
    #[serde(default)]
    invariants: Vec<StoredVerdict>,
}

impl StoredVerdict {
    fn agrees_with(&self, result: &RunResult) -> bool {
        let violated = self.invariants.iter().filter(|invariant| invariant.verdict == Verdict::Violated);
        self.verdict == result.verdict && result.violated() == violated.map(|invariant| &*invariant.name).collect()
    }
}

fn digest_of(scenario: &str) -> String {
    short_digest(scenario.trim_end().lines().map(str::trim_end))
}

fn is_history(path: &Path) -> bool {
    let first_line = || BufReader::new(File::open(path).ok()?.take(1 << 20)).lines().next()?.ok();
    let is_ours = |line: String| history::check_format(line.trim_start_matches('\u{feff}').as_bytes()).is_ok();
    path.is_file() && first_line().is_some_and(is_ours)
}

impl RunFolder {
    pub fn existing(path: &Path) -> Result<Self> {
        if !path.join(HISTORY).is_file() {
            bail!("{} is not a run's folder: it has no {HISTORY}", path.display());
        }
        Ok(Self { path: path.to_owned(), _lock: None })
    }

    /// Checks that a run could write to `path` without moving or overwriting somebody else's files.
    pub fn check_vacant(path: &Path) -> Result<(), Mistakes> {
        check_is_no_file(path)?;
        if is_set_aside(path) {
            return Err(occupied(path, "has a name that is for earlier results, which no index counts"));
        }
        match CONTENTS.iter().rev().find(|name| is_there(&path.join(name))) {
            Some(name) if !is_history(&path.join(HISTORY)) => {
                Err(occupied(path, &format!("has a {name} that is not from a run")))
            }
            _ => Ok(()),
        }
    }

    /// For this process alone to write to.
    pub fn claim(path: &Path) -> Result<Self> {
        Self::check_vacant(path)?;
        Ok(Self { path: path.to_owned(), _lock: Some(FolderLock::take(path)?) })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn set_aside(&self) -> Result<()> {
        set_aside(&self.path, &CONTENTS)
    }

    /// Gives the run that was set aside in `earlier` the place of the present one.
    pub fn restore(&self, earlier: &Path) -> Result<()> {
        self.set_aside()?;
        let mut present = CONTENTS.iter().rev().filter(|name| is_there(&earlier.join(name)));
        present.try_for_each(|name| fs::rename(earlier.join(name), self.path.join(name)))?;
        let _ = fs::remove_dir(earlier);
        Ok(())
    }

    /// Refuses a `scenario` that a command would set aside if it wrote to `out`.
    pub fn check_spares(out: &Path, scenario: Option<&PathBuf>) -> Result<(), Mistakes> {
        let is_ours = |file: &PathBuf| {
            file.ends_with(MINIMIZED) || (file.ends_with(SCENARIO) && is_history(&file.with_file_name(HISTORY)))
        };
        match (scenario.and_then(|file| file.canonicalize().ok()).filter(is_ours), out.canonicalize()) {
            (Some(file), Ok(real)) if file.starts_with(&real) => {
                Err(occupied(out, "has the scenario among earlier results"))
            }
            _ => Ok(()),
        }
    }

    /// Sets an earlier run aside, and writes the scenario. `start` records the history's first event.
    pub fn begin(&self, scenario: &str, start: impl FnOnce(File) -> Recorder) -> Result<Recorder> {
        let begin = || {
            self.set_aside()?;
            let (file, draft) = draft_in(&self.path)?.into_parts();
            let recorder = start(file);
            draft.persist(self.path.join(HISTORY))?;
            write_file(&self.path.join(SCENARIO), scenario)?;
            recorder.record(Event::ScenarioDigest(digest_of(scenario)));
            anyhow::Ok(recorder)
        };
        begin().with_context(|| format!("cannot write to {}", self.path.display()))
    }

    /// Sets an earlier run aside, and writes one that has the logs of `other`. `history` gets the scenario's digest.
    pub fn derive_from(
        &self,
        other: &Self,
        scenario: &str,
        history: impl FnOnce(Event, &mut dyn Write) -> Result<()>,
    ) -> Result<()> {
        fn copy(from: &Path, to: &Path) -> std::io::Result<()> {
            if !from.exists() {
                return Ok(());
            } else if !from.is_dir() {
                return fs::copy(from, to).map(drop);
            }
            fs::create_dir_all(to)?;
            fs::read_dir(from)?.try_for_each(|entry| entry.and_then(|it| copy(&it.path(), &to.join(it.file_name()))))
        }
        let derive = || {
            self.set_aside()?;
            let mut draft = BufWriter::new(draft_in(&self.path)?);
            history(Event::ScenarioDigest(digest_of(scenario)), &mut draft)?;
            draft.into_inner()?.persist(self.path.join(HISTORY))?;
            write_file(&self.path.join(SCENARIO), scenario)?;
            anyhow::Ok(copy(&other.path.join(LOGS), &self.path.join(LOGS))?)
        };
        derive().with_context(|| format!("cannot write to {}", self.path.display()))
    }

    pub(super) fn history_lines(&self) -> Result<Lines<BufReader<File>>> {
        Ok(BufReader::new(File::open(self.path.join(HISTORY))?).lines())
    }

    /// Removes what rollproof wrote there, and the folder if that was all.
    pub fn remove(self) -> Result<()> {
        for path in CONTENTS.iter().map(|name| self.path.join(name)).filter(|path| is_there(path)) {
            let removed = if path.is_dir() { fs::remove_dir_all(&path) } else { fs::remove_file(&path) };
            removed.with_context(|| format!("cannot remove {}", path.display()))?;
        }
        let _ = fs::remove_dir(&self.path);
        Ok(())
    }

    /// The bytes of what grows while a run goes on.
    pub fn size(&self) -> u64 {
        fn size_of(path: &Path) -> u64 {
            match path.symlink_metadata() {
                Ok(metadata) if metadata.is_dir() => {
                    fs::read_dir(path).into_iter().flatten().flatten().map(|entry| size_of(&entry.path())).sum()
                }
                metadata => metadata.map_or(0, |metadata| metadata.len()),
            }
        }
        size_of(&self.path.join(HISTORY)) + size_of(&self.path.join(LOGS))
    }

    pub fn source(&self) -> Result<Source, Mistakes> {
        Source::open(&self.path.join(SCENARIO))
    }

    /// Judges the history by the scenario. It needs neither an engine nor the builds that the scenario names.
    pub fn open(&self) -> Result<RunRecord> {
        let path = self.path.join(HISTORY);
        let read = || history::read(BufReader::with_capacity(1 << 20, File::open(&path)?));
        let records = read().with_context(|| format!("cannot read {}", path.display()))?;
        let Some(Event::Run(run)) = records.events.first().map(|record| &record.event) else {
            bail!("{} is empty", path.display());
        };
        let source = self.source()?;
        let scenario_edited = records.events.iter().take(2).any(
            |record| matches!(&record.event, Event::ScenarioDigest(digest) if *digest != digest_of(source.text())),
        );
        let scenario = source.resolve(&Choice::default(), |_| Vec::new())?;
        let (mut run_record, stored) = (RunRecord::new(scenario, RunInfo::clone(run), records), self.stored_verdict());
        if scenario_edited || stored.as_ref().is_some_and(|stored| !stored.agrees_with(&run_record.result)) {
            let original_verdict = stored.map(|stored| stored.verdict);
            run_record.result.revision = Some(Revision { scenario_edited, original_verdict });
        }
        Ok(run_record)
    }

    fn stored_verdict(&self) -> Option<StoredVerdict> {
        let path = Some(self.path.join(RESULT)).filter(|path| path.is_file())?;
        serde_json::from_reader(BufReader::new(File::open(path).ok()?)).ok()
    }

    pub fn has_reports(&self) -> bool {
        [RESULT, PAGE].iter().all(|name| self.path.join(name).is_file())
    }

    pub fn write_reports(&self, run_record: &RunRecord) -> Result<()> {
        self.write_reports_to(&self.path, run_record)
    }

    pub fn write_reports_to(&self, folder: &Path, run_record: &RunRecord) -> Result<()> {
        let is_link = |path: &Path| path.ends_with(REJUDGED) && path.is_symlink();
        anyhow::ensure!(!folder.ancestors().take(2).any(is_link), "{} is behind a link", folder.display());
        write_json(&folder.join(RESULT), &run_record.result)?;
        write_file(&folder.join(JUNIT), &junit::of_run(&run_record.result)?)?;
        write_file(&folder.join(SUMMARY), &summary(run_record).markdown())?;
        let read_log = |slot, moment| self.excerpt(slot, log_length_at(&run_record.records.events, slot, moment));
        write_file(&folder.join(PAGE), &page::of_run(run_record, read_log)?)
    }

    fn excerpt(&self, slot: Slot, around: u64) -> Option<Excerpt> {
        let before = self.read_log(slot, around.saturating_sub(Excerpt::REACH)..around)?;
        Some(Excerpt::new(&before, &self.read_log(slot, around..around.saturating_add(Excerpt::REACH))?))
    }

    pub fn read_log(&self, slot: Slot, bytes: Range<u64>) -> Option<Vec<u8>> {
        // A folder from somebody else may hold a link to a file of this machine.
        let path = self.path.join(slot.log_path()).canonicalize().ok()?;
        let is_inside = path.starts_with(self.path.canonicalize().ok()?) && path.is_file();
        let (mut file, mut read) = (is_inside.then(|| File::open(path))?.ok()?, Vec::new());
        file.seek(SeekFrom::Start(bytes.start)).ok()?;
        file.take(bytes.end.saturating_sub(bytes.start)).read_to_end(&mut read).ok().map(|_| read)
    }
}
